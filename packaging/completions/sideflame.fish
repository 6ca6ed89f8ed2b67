# Completion of sideflame, which itself tells what fits; see src/cli/complete.h.

function __sideflame_complete
    set -l typed (commandline --tokenize --current-process --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l prefix ''

    if string match --quiet -- '--*=*' "$current"
        set -l parts (string split --max 1 -- = $current)
        set --append typed $parts[1]
        set prefix $parts[1]=
        set current $parts[2]
    end
    set -l program (string replace --regex -- '^~/' "$HOME/" $typed[1])
    set -l lines ($program --complete $typed[2..-1] "$current" 2>/dev/null)
    set -l found
    switch "$lines[1]"
        case files
            set found (__fish_complete_path "$current")
        case folders
            set found (__fish_complete_directories "$current")
        case command
            set -l line (string escape -- $typed) "$current"
            set -l first (math (contains --index -- -- $typed) + 1)
            set found (complete --do-complete (string join -- ' ' $line[$first..-1]))
        case words
            set found $lines[2..-1]
    end
    string join -- \n $prefix$found
end

complete --command sideflame --no-files --arguments '(__sideflame_complete)'
