//! Translates TOML to JavaScript. Dates and times become `Temporal` values.

use std::ops::Range;

use toml_edit::{Datetime, Document, Item, TableLike, Value};

use super::{SyntaxError, TEMPORAL, Translation, array, number, object, string};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// An error message, and the byte range that it refers to.
type SpannedError = (String, Option<Range<usize>>);

pub fn translate(text: &str) -> Result<Translation, SyntaxError> {
    let document = Document::parse(text).map_err(|error| (error.message().to_owned(), error.span()));
    let translation = document.and_then(|document| {
        let keys = document.iter().map(|(key, _)| key.to_owned()).collect();
        let code = format!("return {};", table(document.as_table())?);
        Ok(Translation { needs: code.contains("Temporal.").then_some(TEMPORAL), code, keys })
    });
    translation.map_err(|(message, span)| {
        let before = &text[..text.floor_char_boundary(span.map_or(0, |span| span.start))];
        let column = before.chars().rev().take_while(|char| *char != '\n').count() + 1;
        SyntaxError { message, line: before.matches('\n').count() + 1, column }
    })
}

fn table(entries: &dyn TableLike) -> Result<String, SpannedError> {
    let entries = entries.iter().map(|(key, entry)| {
        let code = match entry {
            Item::None => "undefined".into(),
            Item::Value(inner) => value(inner)?,
            Item::Table(inner) => table(inner)?,
            Item::ArrayOfTables(tables) => list(tables.iter().map(|inner| table(inner)))?,
        };
        Ok((key, code))
    });
    Ok(object(entries.collect::<Result<Vec<_>, SpannedError>>()?.into_iter()))
}

fn list(items: impl Iterator<Item = Result<String, SpannedError>>) -> Result<String, SpannedError> {
    Ok(array(items.collect::<Result<Vec<_>, _>>()?.into_iter()))
}

fn value(written: &Value) -> Result<String, SpannedError> {
    Ok(match written {
        Value::String(text) => string(text.value()),
        Value::Integer(integer) if integer.value().unsigned_abs() > MAX_SAFE_INTEGER => {
            return Err(("the integer is too large for a JavaScript number; put it in quotes".into(), written.span()));
        }
        Value::Integer(integer) => integer.value().to_string(),
        Value::Float(float) => number(*float.value()),
        Value::Boolean(flag) => flag.value().to_string(),
        Value::Datetime(moment) => temporal(moment.value()),
        Value::Array(items) => list(items.iter().map(value))?,
        Value::InlineTable(inner) => table(inner)?,
    })
}

fn temporal(moment: &Datetime) -> String {
    let class = match moment {
        Datetime { offset: Some(_), .. } => "Instant",
        Datetime { date: None, .. } => "PlainTime",
        Datetime { time: None, .. } => "PlainDate",
        _ => "PlainDateTime",
    };
    format!("Temporal.{class}.from({})", string(&moment.to_string()))
}
