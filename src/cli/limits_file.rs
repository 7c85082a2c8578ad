//! `--limits FILE`: a line for each key or pattern, with limits in the command line's own spelling.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::quota;
use super::rate::{self, Amount, Limit};
use crate::limit::{KeyClass, KeyRules, Quota};
use crate::units::Unit;
use crate::{notice, text};

const LARGEST_FILE: u64 = 64 << 20;
/// Each new key is tried against every pattern.
const MOST_PATTERNS: usize = 1000;
const GRAMMAR: &str = "after the key comes a rate, and any of --burst, --quota and --jobs-per-key";

#[derive(Default)]
pub struct LimitsFile {
    path: PathBuf,
    pub rules: KeyRules,
    /// For each `KeyClass` but the usual one. Lines that give the same limits share a class.
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Line {
    pub number: usize,
    pub rate: Option<Limit>,
    pub burst: Option<Amount>,
    pub quotas: Vec<Quota>,
    pub jobs_per_key: Option<NonZeroU64>,
}

impl LimitsFile {
    /// With `names_hosts`, keys are written as `--key host` finds them.
    pub fn read(path: &Path, names_hosts: bool) -> Result<LimitsFile> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        let size = read.with_context(|| format!("cannot read --limits {}", text::path(path)))?;
        ensure!(
            size as u64 <= LARGEST_FILE,
            "--limits {} is over 64 MiB; use patterns",
            text::path(path)
        );
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");

        let mut file = LimitsFile { path: path.into(), ..LimitsFile::default() };
        let mut classes = HashMap::new();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let added = file.add(line, number, names_hosts, &mut classes);
            added.with_context(|| file.place(number))?;
        }
        if file.rules.is_empty() {
            notice::post(format!("--limits {} names no key", text::path(path)));
        }
        Ok(file)
    }

    /// The unit of the first rate. A run whose RATE is `unlimited` takes it.
    pub fn unit(&self) -> Option<Unit> {
        self.lines.iter().find_map(|line| Some(line.rate?.0?.unit))
    }

    /// For a message about the line with that `number`.
    pub fn place(&self, number: usize) -> String {
        format!("{}, line {number}", text::path(&self.path))
    }

    fn add(
        &mut self,
        line: &str,
        number: usize,
        names_hosts: bool,
        classes: &mut HashMap<Vec<String>, KeyClass>,
    ) -> Result<()> {
        let mut words = shlex::split(line)
            .context("a quote is left open; write a key as in a shell, such as \"O'Neil\"")?;
        if words.is_empty() {
            return Ok(());
        }
        ensure!(
            !words.concat().contains(['\u{fffd}', '\0']),
            "it is not UTF-8; save the file as that"
        );
        let key = words.remove(0);
        let class = match classes.get(&words) {
            Some(&class) => class,
            None => {
                self.lines.push(Line { number, ..parse(&words)? });
                *classes.entry(words).or_insert(KeyClass(self.lines.len() as u32))
            }
        };
        let key = if names_hosts { host(&key)? } else { key };
        ensure!(
            self.rules.add(&key, class),
            "'{}' has an earlier line too; put all its limits on one",
            text::excerpt(key.as_bytes())
        );
        ensure!(
            self.rules.patterns() <= MOST_PATTERNS,
            "a file can have {MOST_PATTERNS} patterns at most"
        );
        Ok(())
    }
}

fn host(name: &str) -> Result<String> {
    let is_bare = !name.contains(['/', '@']) && (name.ends_with(']') || !name.contains(':'));
    ensure!(is_bare, "--key host finds only a name; write it with no scheme, port or path");
    Ok(name.strip_suffix('.').unwrap_or(name).to_lowercase())
}

/// The words that follow a key.
fn parse(words: &[String]) -> Result<Line> {
    ensure!(!words.is_empty(), "it gives no limit; {GRAMMAR}, with blanks between");
    let (mut line, mut words) = (Line::default(), words.iter());
    while let Some(word) = words.next() {
        let (option, joined) =
            word.split_once('=').map_or((&**word, None), |(it, value)| (it, Some(value)));
        let mut value = || joined.or_else(|| Some(words.next()?)).context("its value is missing");
        let mut take = || {
            match option {
                "--quota" => line.quotas.push(quota::parse(value()?)?),
                "--burst" | "-b" if line.burst.is_none() => {
                    line.burst = Some(rate::amount(value()?)?)
                }
                "--jobs-per-key" if line.jobs_per_key.is_none() => {
                    line.jobs_per_key =
                        Some(value()?.parse().ok().context("give a number from 1")?);
                }
                _ if line.rate.is_none() && !word.starts_with('-') => {
                    line.rate = Some(rate::limit(word)?)
                }
                _ => {
                    bail!("{GRAMMAR}, and only --quota more than once; quote a key that has blanks")
                }
            }
            Ok(())
        };
        take().with_context(|| format!("'{}'", text::excerpt(word.as_bytes())))?;
    }
    Ok(line)
}
