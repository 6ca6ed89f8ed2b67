# shellcheck shell=bash
# Completion of sideflame, which itself tells what fits; see src/cli/complete.h.

_sideflame() {
	local typed=() current=$2 i kind='' word
	# Bash parts --option=value into three words.
	for ((i = 1; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == = ]] || typed+=("${COMP_WORDS[i]}")
	done
	[[ $current != = ]] || current=''

	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		if [[ -z $kind ]]; then
			kind=$word
		elif [[ $word == "$current"* ]]; then
			COMPREPLY+=("$word")
		fi
	done < <("${1/#\~\//$HOME/}" --complete "${typed[@]}" "$current" 2>/dev/null)

	case $kind in
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	command)
		for ((i = 1; i < COMP_CWORD; i++)); do
			[[ ${COMP_WORDS[i]} != -- ]] || break
		done
		if declare -F _command_offset >/dev/null; then
			_command_offset $((i + 1))
		elif ((i + 1 == COMP_CWORD)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$current")
		else
			compopt -o default
		fi
		;;
	esac
}

complete -F _sideflame sideflame
