//! Builds templates from commands that are written as in a shell.

use anyhow::Result;

use crate::record::{Format, Header};
use crate::template::{Channel, Invocation, Numbered, Options, Template};

/// The options of a run, and its CSV header.
#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    header: Option<&'static str>,
}

pub fn of(format: Format) -> Setup {
    let options = Options {
        placeholder: None,
        channel: Channel::Arguments,
        is_batched: false,
        format,
        delimiter: None,
        key: None,
    };
    Setup { options, header: None }
}

pub fn lines() -> Setup {
    of(Format::Lines)
}

pub fn jsonl() -> Setup {
    of(Format::JsonLines)
}

pub fn csv(header: &'static str) -> Setup {
    Setup { header: Some(header), ..of(Format::Csv) }
}

impl Setup {
    pub fn stdin(mut self) -> Setup {
        self.options.channel = Channel::Stdin;
        self
    }

    pub fn batched(mut self) -> Setup {
        self.options.is_batched = true;
        self
    }

    pub fn delimiter(mut self, letter: char) -> Setup {
        self.options.delimiter = Some(letter);
        self
    }

    pub fn record_token(mut self, text: &str) -> Setup {
        self.options.placeholder = Some(text.into());
        self
    }

    pub fn template_of(&self, words: Vec<String>) -> Result<Template> {
        let words = words.into_iter().map(Into::into).collect();
        let mut template = Template::new(words, self.options.clone())?;
        if let Some(header) = self.header {
            template.bind(&Header::new(header.as_bytes(), b',', "line 1 of in.csv".into()))?;
        }
        Ok(template)
    }

    pub fn template(&self, command: &str) -> Result<Template> {
        self.template_of(shlex::split(command).unwrap())
    }

    /// The first record is number 7.
    #[track_caller]
    pub fn invocation<'a>(
        &self,
        command: &str,
        records: &[&'a str],
    ) -> Result<Invocation<'a>, String> {
        let numbered = records.iter().zip(7..);
        let records: Vec<_> =
            numbered.map(|(text, number)| Numbered { number, text: text.as_bytes() }).collect();
        let template = Box::leak(Box::new(self.template(command).unwrap()));
        template.fill(&records).map_err(|why| why.to_string())
    }

    /// The arguments after the program.
    #[track_caller]
    pub fn batch(&self, command: &str, records: &[&str]) -> Vec<String> {
        let arguments = self.invocation(command, records).unwrap().arguments;
        arguments.into_iter().skip(1).map(|word| word.into_string().unwrap()).collect()
    }

    #[track_caller]
    pub fn fill(&self, command: &str, record: &str) -> Vec<String> {
        self.batch(command, &[record])
    }

    #[track_caller]
    pub fn assert_fails_alone(&self, command: &str, record: &str, part: &str) {
        let why = self.invocation(command, &[record]).expect_err("the record was used");
        assert!(why.contains(part), "{why}");
    }

    #[track_caller]
    pub fn assert_refused(&self, command: &str, part: &str) {
        let why = self.template(command).expect_err(command).to_string();
        assert!(why.contains(part), "{command}: {why}");
    }
}
