# shellcheck shell=bash
# Completion for mmapd and mmapctl. Options and commands come from --help, so none is ever missing.

_mmapd_offer()
{
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# The value of the option in $prev. Fails if that takes none, or is no option.
_mmapd_value()
{
	case $prev in
	-D | --log-dir | --state-dir) _filedir -d ;;
	-o | --output | --config | --metrics-file | --credentials | --ca-file) _filedir ;;
	-p | --pid) _pids ;;
	--unmaps) _mmapd_offer 'auto trace poll' ;;
	--attach) _mmapd_offer 'auto task cpu' ;;
	--runtimes) _mmapd_offer 'python java node none' ;;
	--profile) _mmapd_offer 'cpu growth faults' ;;
	--format) _mmapd_offer 'perf pprof folded' ;;
	--by) _mmapd_offer 'function line mapping object process stack thread' ;;
	--type) _mmapd_offer 'map unmap move fork exec exit comm cgroup sample fault usage object jit
		recording clock gap snapshot limits signal refusal heap allocation free runtime' ;;
	*) [[ $prev == --* ]] && "$@" --help 2>/dev/null | grep -qE -- "^ +(-., )?${prev}[ =][^ ]" ;;
	esac
}

_mmapd_options()
{
	_mmapd_offer "$("$@" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z][a-z-]+')"
}

# The words that can come next in a command's name, which may have two.
_mmapd_commands()
{
	"$1" --help 2>/dev/null | sed -nE "/^Commands/,/^$/ s/^  ${2:+$2 }([a-z]+)( .*)?$/\\1/p"
}

_mmapd()
{
	local cur prev words cword i
	_init_completion -s || return

	for ((i = 1; i < cword; i++)); do
		if [[ ${words[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	_mmapd_value "$1" || _mmapd_options "$1"
}

_mmapctl()
{
	local cur prev words cword word
	_init_completion -s || return

	local program=("$1") commands
	commands=$(_mmapd_commands "$1")
	for word in "${words[@]:1:cword-1}"; do
		if grep -qxF -- "$word" <<<"$commands"; then
			program+=("$word")
			commands=$(_mmapd_commands "$1" "${program[*]:1}")
		fi
	done

	if _mmapd_value "${program[@]}"; then
		return
	elif [[ $cur != -* && $commands ]]; then
		_mmapd_offer "$commands"
	elif [[ $cur != -* && ${program[1]} =~ ^(maps|resolve|usage|growth)$ ]]; then
		_pids
	else
		_mmapd_options "${program[@]}"
	fi
}

complete -F _mmapd mmapd
complete -F _mmapctl mmapctl
