//! Shell completion: scripts for `kubectl-s3sink` itself, and answers for kubectl, which asks a program named
//! `kubectl_complete-s3sink` when the user types `kubectl s3sink <TAB>`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command};

use crate::kubectl::{Kubectl, SINKS};

const HELPER_NAME: &str = "kubectl_complete-s3sink";
/// The last line of an answer tells the shell whether to offer files too.
const OFFER_FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write a script for
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "kubectl-s3sink", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Answers kubectl if this program was started through a link with the helper's name.
pub fn answer_kubectl(command: impl FnOnce() -> Command) -> Option<ExitCode> {
    let mut words = std::env::args_os();
    words.next().filter(|program| Path::new(program).file_name().is_some_and(|name| name == HELPER_NAME))?;
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let list = |kubectl: &Kubectl, kind: &str| {
        let arguments = ["get", kind, "--output=jsonpath={.items[*].metadata.name}", "--request-timeout=5s"];
        kubectl.output(&arguments, "").unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    };
    let _ = writeln!(io::stdout(), "{}", answer(&command(), &words, list).join("\n"));
    Some(ExitCode::SUCCESS)
}

/// The last of `words` is the one being typed. `list` gives the names of a kind in the cluster.
fn answer(root: &Command, words: &[String], list: impl Fn(&Kubectl, &str) -> Vec<String>) -> Vec<String> {
    let (partial, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let offer = |choices: Vec<String>| {
        choices.into_iter().filter(|choice| choice.starts_with(partial)).chain([NO_FILES.to_owned()]).collect()
    };
    let Some(command) = before.iter().find_map(|name| root.find_subcommand(name)) else {
        return offer(root.get_subcommands().map(|command| command.get_name().to_owned()).collect());
    };
    let spellings =
        |flag: &Arg| [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|c| format!("-{c}"))];
    let flags = || command.get_arguments().chain(root.get_arguments());
    let named = |word: &str| flags().find(|flag| spellings(flag).iter().flatten().any(|name| name == word));
    let given = |id: &str| {
        let words: Vec<&str> = before.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let pair = words.windows(2).find(|pair| named(pair[0]).is_some_and(|flag| flag.get_id() == id));
        pair.map(|pair| pair[1].to_owned())
    };
    let kubectl = Kubectl { namespace: given("namespace"), context: given("context"), kubeconfig: given("kubeconfig") };

    let open_flag = before.last().and_then(|word| named(word)).filter(|flag| flag.get_action().takes_values());
    if open_flag.is_none() && partial.starts_with('-') {
        return offer(flags().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect());
    }
    let Some(argument) = open_flag.or(command.get_positionals().next()) else { return offer(Vec::new()) };
    match (argument.get_id().as_str(), argument.get_possible_values()) {
        ("name", _) => offer(list(&kubectl, SINKS)),
        ("namespace", _) => offer(list(&kubectl, "namespaces")),
        (_, choices) if choices.is_empty() => vec![OFFER_FILES.to_owned()],
        (_, choices) => offer(choices.iter().map(|choice| choice.get_name().to_owned()).collect()),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn commands_flags_values_and_sinks_are_offered() {
        let list =
            |kubectl: &Kubectl, kind: &str| vec![format!("{kind}@{}", kubectl.namespace.as_deref().unwrap_or(""))];
        for (typed, expected) in [
            ("ver", "verify :4"),
            ("verify --de", "--deep :4"),
            ("verify --deep ", "s3sinks.s3sink.io@ :4"),
            ("status -n shop s", "s3sinks.s3sink.io@shop :4"),
            ("status --namespace=shop ", "s3sinks.s3sink.io@shop :4"),
            ("-n shop status ", "s3sinks.s3sink.io@shop :4"),
            ("status -n ", "namespaces@ :4"),
            ("plan -o j", "json :4"),
            ("plan -f ", ":0"),
        ] {
            let words: Vec<String> = typed.split(' ').map(str::to_owned).collect();
            assert_eq!(answer(&crate::Cli::command(), &words, list).join(" "), expected, "{typed}");
        }
    }
}
