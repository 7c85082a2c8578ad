# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_dripfeed_global_optspecs
    string join \n generate= l/lines 0/null chunk= csv jsonl cost= b/burst= spacing= quota= seed= sleep= backlog= during= while= d/drop= queue= dropped= pass= mark= k/key= delimiter= total= limits= jobs-per-key= j/jobs= workers= I= stdin fail-if= retries= retry-on= backoff= max-backoff= timeout= failed= resume= force results= n/batch= max-failures= dry-run keep-order adaptive shared= store= time= time-format= restamp max-gap= multiline= ramp= repeat for= p/progress s/size= stats= report expect= q/quiet h/help V/version
end

function __fish_dripfeed_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_dripfeed_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_dripfeed_using_subcommand
    set -l cmd (__fish_dripfeed_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l generate -d 'Print \'man\', or completions for \'bash\', \'zsh\' or \'fish\'' -r -f -a "man\t''
bash\t''
zsh\t''
fish\t''"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l chunk -d 'Records are exactly SIZE bytes; the last may be short' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l cost -d 'Each record costs this many tokens, found as for --key' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s b -l burst -d 'How much may pass at once' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l spacing -d 'Spread units \'even\' (the default), by \'batch\' or by \'poisson\'' -r -f -a "even\t'Leak continuously'
batch\t'Free AMOUNT in one step each PERIOD'
poisson\t'Draw exponential gaps with the same mean'"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l quota -d 'Also never exceed this in any window' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l seed -d 'Repeat the gaps of --spacing poisson' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l sleep -d 'Wait by \'thread\' (the default), or \'spin\' a core for precision' -r -f -a "thread\t'Sleep until the deadline'
spin\t'Spend a core to send each unit within microseconds of its time'"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l backlog -d 'The most to leave unread in the output pipe, or \'off\'' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l during -d 'In [DAYS,]HH:MM-HH:MM, use another rate, \'unlimited\' or \'pause\'' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l while -d 'Pause while this shell command fails' -r -f -a "(__fish_complete_command)"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s d -l drop -d 'Drop the newest (or oldest) instead of waiting' -r -f -a "newest\t'Drop the record that does not fit'
oldest\t'With --queue: drop the record that has waited longest'"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l queue -d 'Read ahead by this much; when full, wait or --drop' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l dropped -d 'Append dropped records, and those unsent at a signal, to FILE' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l pass -d 'Matching records are never dropped and cost nothing' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l mark -d 'Put a line in the output where records were dropped' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s k -l key -d 'A bucket per field:N, regex:RE, json:a.b or host' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l delimiter -d 'Split lines on this character, for field:N, {1} in COMMAND or --csv' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l total -d 'Also cap the sum of all keys, which are served in turn' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l limits -d 'Give named keys other limits, from lines like: big-model 50/min' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l jobs-per-key -d 'Run at most N of a key\'s jobs at a time; with 1, strictly in order' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s j -l jobs -d 'Run up to N commands at a time [default: 1]' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l workers -d 'Keep N copies of COMMAND running, to answer a line with a line' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s I -d 'Use TEXT as the placeholder instead of {}' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l fail-if -d 'Fail an attempt whose stdout matches REGEX, whatever its status' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l retries -d 'Retry a failed command up to N times' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l retry-on -d 'Retry only these exit or HTTP statuses: 7,28 or 429,500-599' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l backoff -d 'The first wait before a retry, which then doubles [default: 400ms]' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l max-backoff -d 'The longest wait before a retry [default: 30s]' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l timeout -d 'End an attempt after this long, as failed' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l failed -d 'Append the records that ran out of attempts to FILE' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l resume -d 'Keep a journal of successes in FILE, and skip those in it' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l results -d 'Append a JSON line for each finished record to FILE; - is stdout' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s n -l batch -d 'Give each job up to N records of one key, as one call' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l max-failures -d 'Start nothing new after N jobs have failed for good' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l shared -d 'Share one bucket with all that use NAME' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l store -d 'Where buckets live: a directory, or a redis:// or rediss:// URL' -r -f -a "(__fish_complete_directories)"
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l time -d 'Where the stamp is, for a replay or --restamp; written as for --key' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l time-format -d 'The stamp\'s strptime format, if it is not a known one' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l max-gap -d 'In a replay, shorten any longer wait to this' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l multiline -d 'Keep stack traces and other events whole; REGEX starts an event' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l ramp -d 'Move linearly to RATE over DURATION; repeatable' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l for -d 'Stop after this long, on a record boundary' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s s -l size -d 'How much input to expect, for the bar and ETA' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l stats -d 'Write a JSON line to FILE each second, and one at the end' -r -F
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l expect -d 'Exit 3 unless the downstream meets a rate, p99=50ms or failures=1%' -r
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s l -l lines -d 'With a byte rate: send whole lines, each costing its length'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s 0 -l null -d 'Records end in NUL, as from find -print0'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l csv -d 'Records are CSV rows under a header; {name} in COMMAND is a column'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l jsonl -d 'Records are JSON lines; {user.id} in COMMAND is that value'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l stdin -d 'Give the record on stdin instead of as an argument'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l force -d 'Use a --resume journal that was made for another COMMAND'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l dry-run -d 'Print the commands at once, quoted, and run none'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l keep-order -d 'Print outputs in input order'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l adaptive -d 'Halve the rate when the server refuses, and climb back on success'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l restamp -d 'Rewrite each record\'s stamp to the time at which it is sent'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l repeat -d 'Start the input again when it ends'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s p -l progress -d 'Show progress on stderr'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -l report -d 'At the end, chart asked against achieved rate, and name the limit'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s q -l quiet -d 'Turn notices off, but not errors'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s h -l help -d 'Print help'
complete -c dripfeed -n "not __fish_seen_subcommand_from take status set" -s V -l version -d 'Print version'
complete -c dripfeed -n "__fish_dripfeed_needs_command" -a "take" -d 'Wait for a turn in a shared bucket'
complete -c dripfeed -n "__fish_dripfeed_needs_command" -a "status" -d 'Show shared buckets, or a running dripfeed'
complete -c dripfeed -n "__fish_dripfeed_needs_command" -a "set" -d 'Change the rate of a shared bucket, or of a running dripfeed'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -s b -l burst -d 'How much may be taken at once, after a lull [default: 1]' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -l spacing -d 'Spread turns \'even\' (the default), or by \'batch\'' -r -f -a "even\t'At equal intervals'
batch\t'The rate\'s AMOUNT in one step each PERIOD'"
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -l quota -d 'Also never exceed this in any window' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -l cost -d 'How much to take: tokens if a limit counts them, and else in the rate\'s unit [default: 1]' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -l max-wait -d 'If the turn is further off, print the seconds to wait, and exit 75' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -l store -d 'Where buckets live: a directory, or a redis:// or rediss:// URL' -r -f -a "(__fish_complete_directories)"
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -s q -l quiet -d 'Turn notices off, but not errors'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand take" -s h -l help -d 'Print help'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand status" -l pid -d 'Show one of your running dripfeeds instead of a bucket' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand status" -l store -d 'Where buckets live: a directory, or a redis:// or rediss:// URL' -r -f -a "(__fish_complete_directories)"
complete -c dripfeed -n "__fish_dripfeed_using_subcommand status" -l json -d 'Print JSON, for scripts'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand status" -s h -l help -d 'Print help'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l pid -d 'Act on one of your running dripfeeds instead of a bucket' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l for -d 'After this long, go back to what was in force before' -r
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l store -d 'Where buckets live: a directory, or a redis:// or rediss:// URL' -r -f -a "(__fish_complete_directories)"
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l pause -d 'Let nothing pass'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l clear -d 'Go back to each process\'s own rate'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -l reset -d 'Forget the bucket\'s level and quota history'
complete -c dripfeed -n "__fish_dripfeed_using_subcommand set" -s h -l help -d 'Print help'
