//! Shell completions.
//!
//! clap_complete expects the first word to be a subcommand, but here it is usually a RATE. Its
//! scripts for zsh and fish are adjusted for that.

use clap::Command;
use clap_complete::Shell;

pub fn bash(command: Command) -> String {
    script(Shell::Bash, command, "dripfeed")
}

pub fn fish(command: Command) -> String {
    let is_pacing =
        format!("\"not __fish_seen_subcommand_from {}\" -", actions(&command).join(" "));
    let script = script(Shell::Fish, command, "dripfeed");
    let adjust = |line: &str| {
        let offers_action = line.contains(" -a \"") && !line.contains(" -l ");
        if offers_action {
            line.to_owned()
        } else {
            line.replace("\"__fish_dripfeed_needs_command\" -", &is_pacing)
        }
    };
    script.split_inclusive('\n').map(adjust).collect()
}

pub fn zsh(mut command: Command) -> String {
    command.build();
    let function = |name: &str, command: &Command| {
        let alone = Command::new("dripfeed").disable_help_flag(true).args(command.get_arguments());
        let script = script(
            Shell::Zsh,
            alone.version(env!("CARGO_PKG_VERSION")).disable_version_flag(true),
            &format!("dripfeed_{name}"),
        );
        // As generated, no option would complete after RATE.
        let script = script.replace("'*::files", "'*:files");
        let lines = script.lines().skip_while(|line| !line.starts_with("_dripfeed"));
        lines.take_while(|&line| line != "}").chain(["}\n\n"]).collect::<Vec<_>>().join("\n")
    };
    let functions = command.get_subcommands().map(|action| function(action.get_name(), action));
    let functions: String = functions.chain([function("pace", &command)]).collect();
    let (pattern, words) = (actions(&command).join("|"), actions(&command).join(" "));
    format!(
        r#"#compdef dripfeed

autoload -U is-at-least

{functions}_dripfeed() {{
    if (( CURRENT > 2 )) && [[ $words[2] == ({pattern}) ]]; then
        shift words
        (( CURRENT-- ))
        _dripfeed_$words[1]
    else
        (( CURRENT == 2 )) && compadd {words}
        _dripfeed_pace
    fi
}}

if [ "$funcstack[1]" = "_dripfeed" ]; then
    _dripfeed "$@"
else
    compdef _dripfeed dripfeed
fi
"#
    )
}

fn actions(command: &Command) -> Vec<&str> {
    command.get_subcommands().map(Command::get_name).collect()
}

/// Generated into memory, because clap_complete panics if a write fails.
fn script(shell: Shell, mut command: Command, name: &str) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
