# mmapd on each node of a Kubernetes cluster, with its shipper. See docs/kubernetes.md.
# Before you apply it, set the three images and the shipper's URL.
apiVersion: v1
kind: Namespace
metadata:
  name: mmapd
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mmapd
  namespace: mmapd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mmapd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mmapd
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile:
          type: RuntimeDefault

      initContainers:
        # The kubelet makes a hostPath for root alone.
        - name: prepare
          image: mmapd:0.2.0
          command: [chown, "60800", /var/lib/mmapd-ship]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: position, mountPath: /var/lib/mmapd-ship}

      containers:
        - name: mmapd
          image: mmapd:0.2.0
          command: [mmapd, --all, --log-dir, /var/log/mmapd, --host, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profiles keep a container from looking at processes outside it.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                # The broker keeps these.
                - CHECKPOINT_RESTORE
                - DAC_READ_SEARCH
                - PERFMON
                - SYSLOG
                - SYS_PTRACE
                # These are for the start.
                - BPF
                - IPC_LOCK
                - SYS_ADMIN
                - SYS_CHROOT
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: log, mountPath: /var/log/mmapd}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}

        - name: ship
          image: mmapd:0.2.0
          command: [mmapctl, --log-dir, /var/log/mmapd, ship, --state-dir, /var/lib/mmapd-ship]
          args: [--otlp, "http://collector.example:4318"]
          securityContext:
            # No other process of the node may have this user. The group lets it read the log.
            runAsUser: 60800
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: log, mountPath: /var/log/mmapd, readOnly: true}
            - {name: position, mountPath: /var/lib/mmapd-ship}

      volumes:
        - name: log
          hostPath: {path: /var/log/mmapd, type: DirectoryOrCreate}
        - name: position
          hostPath: {path: /var/lib/mmapd-ship, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/log/pods, type: Directory}
        - name: containers
          hostPath: {path: /var/log/containers, type: Directory}
