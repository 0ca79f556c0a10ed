//! Fault traces: CSV files with the columns `time`, and `rank` or `node`, as spreadsheets save them.

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, PartialEq)]
pub struct Trace {
    pub of_nodes: bool,
    /// The time and the victim of each fault.
    pub rows: Vec<(f64, usize)>,
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes())
}

pub fn parse(text: &str) -> Result<Trace> {
    let columns = |delimiter| -> Vec<String> {
        reader(text, delimiter).headers().into_iter().flatten().map(str::to_lowercase).collect()
    };
    let has_time = |&delimiter: &u8| columns(delimiter).iter().any(|name| name == "time");
    let delimiter = b",;\t".iter().copied().find(has_time).with_context(|| {
        let first = text.lines().next().unwrap_or_default();
        format!("its first line, `{first:.80}`, must name the columns `time`, and `rank` or `node`")
    })?;
    let names = columns(delimiter);
    let places = |wanted: &[&str]| -> Vec<usize> {
        (0..names.len()).filter(|&at| wanted.contains(&names[at].as_str())).collect()
    };
    let (&[time], &[victim]) = (&places(&["time"])[..], &places(&["rank", "node"])[..]) else {
        bail!("it must have one column `time`, and one `rank` or `node`, but has {names:?}")
    };

    let mut rows = Vec::new();
    for record in reader(text, delimiter).records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let row = || {
            ensure!(
                record.iter().skip(names.len()).all(str::is_empty),
                "it has more cells than the header; does a number hold a comma?"
            );
            let [time, victim_text] = [time, victim].map(|at| record.get(at).unwrap_or_default());
            let number = victim_text.parse().ok().with_context(|| {
                format!("the {} `{victim_text:.40}` is not a whole number from 0 up", names[victim])
            })?;
            Ok((decimal(time, delimiter)?, number))
        };
        // The reader starts a record at the LF of a CRLF, so its own count of lines is one short.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let line = || text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        rows.push(
            row().with_context(|| format!("line {}", 1 + text[..line()].matches('\n').count()))?,
        );
    }
    ensure!(!rows.is_empty(), "it lists no fault");
    Ok(Trace { of_nodes: names[victim] == "node", rows })
}

/// A number with a decimal point or comma. Semicolons come with decimal commas; the mark that a
/// file's locale does not use for decimals may group thousands.
fn decimal(text: &str, delimiter: u8) -> Result<f64> {
    let foreign = if delimiter == b';' { '.' } else { ',' };
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let grouped = text.split_once(foreign).is_some_and(|(head, tail)| {
        (1..=3).contains(&head.len()) && !head.starts_with('0') && tail.len() == 3 && digits(tail)
    });
    ensure!(
        !grouped,
        "the `{foreign}` in the time `{text}` may mark decimals or thousands; save the trace with \
         commas between cells, decimal points, and no grouping"
    );
    let number = text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
    number.with_context(|| format!("the time `{text:.40}` is not a plain number"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn every_dialect_gives_the_same_trace(
            rows in prop::collection::vec((0..99_999u32, 0..500usize), 1..8),
            delimiter in prop::sample::select(vec![",", ";", "\t"]),
            ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            [bom, quoted, comma]: [bool; 3],
        ) {
            let rows: Vec<_> = rows.iter().map(|&(time, rank)| (f64::from(time) / 100.0, rank)).collect();
            let quote = if quoted || comma && delimiter == "," { "\"" } else { "" };
            let line = |cells: [&str; 3]| cells.map(|c| format!("{quote}{c}{quote}")).join(delimiter) + ending;
            let mut text = String::from(if bom { "\u{feff}" } else { "" }) + &line(["Time", "cause", " Rank"]);
            for (time, rank) in &rows {
                let time = time.to_string().replace('.', if comma { "," } else { "." });
                text += &line([&time, "mémoire", &rank.to_string()]);
            }
            text += &line(["", "", ""]);
            prop_assert_eq!(parse(&text).unwrap(), Trace { of_nodes: false, rows });
        }

        #[test]
        fn no_text_panics(text in "(\u{feff})?(time[,;]rank)?[0-9,;.\"é\r\n]{0,30}") {
            prop_assert!(parse(&text).map_or(true, |trace| !trace.rows.is_empty()));
        }
    }

    #[test]
    fn what_is_unclear_is_named() {
        let cases = [
            ("0.5,1\n", "must name the columns"),
            ("time,host\n1,2\n", "one `rank` or `node`"),
            ("time,rank,node\n1,2,0\n", "one `rank` or `node`"),
            ("time,rank\n", "no fault"),
            ("time,rank\r\n1,1\r\n\r\n0,5,1\r\n", "line 4: it has more cells"),
            ("time;node\n1.250;1\n", "line 2: the `.` in the time `1.250` may mark"),
            ("time,node\n\"1,250\",1\n", "decimals or thousands"),
            ("time,node\n2024-01-03 10:00,1\n", "not a plain number"),
            ("time,node\n1,nid007\n", "the node `nid007`"),
        ];
        for (text, cause) in cases {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
