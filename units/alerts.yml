# Example Prometheus alerts on mmapd's --metrics-file.
groups:
  - name: mmapd
    rules:
      - alert: ProcessNearMaxMapCount
        expr: mmapd_process_mappings / ignoring(pid, comm) group_left mmapd_mappings_limit > 0.8
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.comm }} has used {{ $value | humanizePercentage }} of vm.max_map_count"
          description: "At the limit mmap fails. See: mmapctl growth {{ $labels.pid }} --sort count"

      - alert: ProcessWillRunOutOfMemory
        expr: mmapd_process_memory_limit_seconds < 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.comm }} will meet its memory limit in {{ $value | humanizeDuration }}"
          description: "See: mmapctl usage {{ $labels.pid }}, and mmapctl growth {{ $labels.pid }}"

      - alert: ProcessWasOomKilled
        expr: increase(mmapd_fatal_signals_total{reason=~".*-oom"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The OOM killer has ended a process
          description: "See: mmapctl why --since -15min"

      - alert: MmapdNotRecording
        expr: >
          time() - mmapd_updated_timestamp_seconds > 120 or mmapd_lag_seconds > 30
          or (mmapd_updated_timestamp_seconds offset 1h unless mmapd_updated_timestamp_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: mmapd has stopped, or is far behind
          description: "See: systemctl status mmapd"

      - alert: MmapdCannotWrite
        expr: mmapd_log_writable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: mmapd cannot write its log
          description: Make room on the log's file system, or lower max-size. It resumes by itself.

      - alert: MmapdKeepsMissingEvents
        expr: increase(mmapd_gaps_total{cause=~"overflow|late"}[15m]) > 10
        labels:
          severity: info
        annotations:
          summary: "mmapd keeps having gaps ({{ $labels.cause }})"
          description: "Raise buffer-size. See: mmapctl events --type gap"

      - alert: MmapdOverBudget
        expr: mmapd_budget_level > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: mmapd records less, to stay within its CPU budget
          description: Raise budget, or record less on purpose.
