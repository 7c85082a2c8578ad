//! The JSON line that `--results` gives for each finished record.

use super::job::{End, Job, Outcome, Record};
use crate::template::Template;

/// A result holds no more of a job's stdout than this.
pub const MOST_STDOUT: usize = 1 << 20;

pub fn line(
    record: &Record,
    job: &Job,
    outcome: &Outcome,
    stdout: &[u8],
    template: &Template,
) -> String {
    let error = if let End::Unusable(reason) = &outcome.end { Some(&**reason) } else { None };
    format!(
        r#"{{"number":{},"record":{},"ok":{},"exit":{},"status":{},"error":{},"attempts":{},"seconds":{:.3},"stdout":{}}}"#,
        record.number,
        template.record_json(record.text()),
        outcome.is_success(),
        serde_json::Value::from(outcome.exit_code()),
        serde_json::Value::from(outcome.reply.status),
        serde_json::Value::from(error),
        u64::from(job.tag().retries) + u64::from(error.is_none()),
        outcome.length.as_secs_f64(),
        serde_json::Value::from(String::from_utf8_lossy(stdout)),
    ) + "\n"
}
