//! Reading a TOML file of settings, with overrides, and errors that name their line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::Case;
use crate::invalid::Invalid;

/// The longest file of settings, in bytes.
const MAX_BYTES: u64 = 16 << 20;

/// `--set KEY=VALUE`. Without a value it removes the key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Override {
    key: String,
    value: String,
}

impl FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("write it as section.key=value")?;
        Ok(Self { key: key.trim().into(), value: value.trim().into() })
    }
}

impl Override {
    /// Whether it sets `key`, or something that `key` is part of.
    pub fn covers(&self, key: &str) -> bool {
        parts(key).take(parts(&self.key).count()).eq(parts(&self.key))
    }

    fn apply(&self, settings: &mut Value) -> Result<()> {
        let mut names: Vec<&str> = parts(&self.key).collect();
        let last = names.pop().context("it names no key")?;
        let mut place = settings;
        for name in names {
            place = match place {
                Value::Table(table) if self.value.is_empty() && !table.contains_key(name) => {
                    return Ok(());
                }
                Value::Table(table) => table.entry(name).or_insert(Table::new().into()),
                Value::Array(items) => (name.parse().ok().and_then(|i: usize| items.get_mut(i)))
                    .with_context(|| format!("the list has no item {name}; they count from 0"))?,
                _ => bail!("`{name}` is not in a section"),
            };
        }
        let table =
            place.as_table_mut().with_context(|| format!("`{last}` is not in a section"))?;
        match self.value.as_str() {
            "" => table.remove(last),
            // The shell has taken the quotes off a string.
            text => table.insert(last.into(), text.parse().unwrap_or_else(|_| text.into())),
        };
        Ok(())
    }
}

/// The names and indices of `faults[0].time` or `faults.0.time`.
fn parts(key: &str) -> impl Iterator<Item = &str> {
    key.split(['.', '[', ']']).filter(|part| !part.is_empty())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
    overrides: Vec<Override>,
}

impl Source {
    pub fn read(path: &Path, overrides: &[Override]) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text))
            .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        ensure!((text.len() as u64) < MAX_BYTES, "{} is past the limit of 16 MiB", path.display());
        Ok(Self { path: path.to_owned(), text, overrides: overrides.to_vec() })
    }

    /// Settings that are built into the program. Errors call them `name`.
    pub fn of_text(name: &str, text: &str, overrides: Vec<Override>) -> Self {
        Self { path: name.into(), text: text.into(), overrides }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let table: Table = self.text.parse().map_err(|error: toml::de::Error| {
            let at = error.span().map_or(0, |span| span.start);
            let line = self.line_at(at);
            let quoted = self.text.lines().nth(line - 1).unwrap_or_default().trim();
            anyhow!("{}:{line}: {}, in `{quoted:.80}`", self.path.display(), error.message().trim())
        })?;
        let mut settings = Value::from(table);
        // The file's other keys of a starting field belong to the file's kind.
        for section in ["initial", "nudging.twin"] {
            let kind = self.overrides.iter().rfind(|set| set.key == format!("{section}.kind"));
            let table = parts(section).try_fold(&mut settings, |place, name| place.get_mut(name));
            if let (Some(kind), Some(Value::Table(start))) = (kind, table)
                && start.get("kind").and_then(Value::as_str) != Some(kind.value.trim_matches('"'))
            {
                start.clear();
            }
        }
        for set in &self.overrides {
            set.apply(&mut settings).with_context(|| format!("--set {}={}", set.key, set.value))?;
        }
        serde_path_to_error::deserialize(settings).map_err(|error| {
            let (key, message) = (error.path().to_string(), error.inner().message());
            let message = message.replace("field", "key").replace("variant", "choice");
            match key.as_str() {
                "." => anyhow!("{}: {message}", self.path.display()),
                _ => anyhow!("{}: {key}: {message}", self.place_of(&key)),
            }
        })
    }

    /// The case, with absolute paths but not yet settled.
    pub fn case(&self) -> Result<Case> {
        let mut case: Case = self.parse()?;
        for (key, path) in case.paths() {
            *path = self.resolve(key, path)?;
        }
        Ok(case)
    }

    /// Makes the path of `key` absolute. It is relative to the file, unless it was typed in `--set`.
    pub fn resolve(&self, key: &str, path: &Path) -> Result<PathBuf> {
        let typed = self.overrides.iter().any(|set| set.covers(key));
        let base = self.path.parent().filter(|_| !typed).unwrap_or(Path::new(""));
        let whole = base.join(path);
        let absolute = whole.canonicalize().or_else(|_| std::path::absolute(whole));
        absolute.with_context(|| format!("{}: {key}", self.place_of(key)))
    }

    /// Puts the file and line before an error that is about one key.
    pub fn locate(&self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        let error = error.into();
        match error.downcast_ref::<Invalid>() {
            Some(Invalid { key, .. }) => anyhow!("{}: {error:#}", self.place_of(key)),
            None => error,
        }
    }

    fn place_of(&self, key: &str) -> String {
        if self.overrides.iter().any(|set| set.covers(key)) {
            return "--set".into();
        }
        let Ok(root) = DeTable::parse(&self.text) else { return self.path.display().to_string() };
        let (root, mut start) = (DeValue::Table(root.into_inner()), None);
        let mut value = &root;
        for name in parts(key) {
            let found = name.parse::<usize>().map_or(value.get(name), |index| value.get(index));
            let Some(found) = found else { break };
            (value, start) = (found.get_ref(), Some(found.span().start));
        }
        let line = start.map(|start| format!(":{}", self.line_at(start)));
        format!("{}{}", self.path.display(), line.unwrap_or_default())
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}
