# bash completion for novactl(8). Commands and options come from its --help, so they cannot go stale.

# Offers each line of the input that starts with $cur. Nothing in a line is expanded.
_novactl_offer() {
	local line

	while IFS= read -r line; do
		[[ -z $line || $line != "$cur"* ]] || COMPREPLY+=("$line")
	done
}

_novactl_pods() {
	timeout 2 "${novactl[@]}" endpoints 2>/dev/null | awk 'NR > 1 { print $1 }'
}

# The words that may follow the command $1, from usage lines such as "novactl org get|delete NAME".
_novactl_actions() {
	case $1 in
	endpoint | image | policy | profile | ca | org | token) ;;
	*) return ;;
	esac
	"${novactl[@]}" "$1" --help 2>/dev/null |
	    sed -nE "s/^(.*novactl( \[-s SOCKET\])?| ) $1 ([a-z|]+)( .*)?$/\3/p" | tr '|' '\n' | sort -u
}

_novactl() {
	local cur=$2 previous=$3 novactl=("$1") command=() actions word i

	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		case $word in
		--) return ;;
		-s) novactl+=(-s "${COMP_WORDS[++i]}") ;;
		-*) ;;
		*) command+=("$word") ;;
		esac
	done
	case $previous in
	-s) return ;;
	--sandbox)
		_novactl_offer <<<$'vm\nnamespace'
		return
		;;
	esac

	if [[ ${#command[@]} -eq 0 && $cur != -* ]]; then
		_novactl_offer < <("$1" --help 2>/dev/null | awk '/^  [a-z]/ && !seen[$1]++ { print $1 }')
		return
	fi
	actions=$(_novactl_actions "${command[0]:-}")
	# What follows the command and its action are the user's own words.
	if [[ -n $actions ]]; then
		command=("${command[@]:0:2}")
	else
		command=("${command[@]:0:1}")
	fi

	if [[ $cur == -* ]]; then
		_novactl_offer < <({
			echo --help
			"$1" "${command[@]}" --help 2>/dev/null | grep -oE -e '--[a-z][a-z-]*'
		} | sort -u)
	elif [[ -n $actions && ${#command[@]} -eq 1 ]]; then
		_novactl_offer <<<"$actions"
	else
		case ${command[*]} in
		exec | logs | stop | wait | port-forward | drain | remove | findings | \
		    "endpoint env" | "endpoint ca" | "endpoint drain" | "endpoint remove")
			_novactl_offer < <(_novactl_pods)
			;;
		esac
	fi
}

# Where there is nothing to offer, bash offers files.
complete -o default -F _novactl novactl
