//! Translates YAML 1.2, with the core schema and merge keys, to JavaScript. Several documents become an array.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use indexmap::IndexMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use super::{SyntaxError, Translation, array, number, object, string};

const MAX_DEPTH: usize = 500;

/// A YAML value, with the JavaScript expression that builds it.
#[derive(Clone)]
struct Node {
    code: String,
    shape: Shape,
}

/// What must be known about a value to use it as a key or to merge it.
#[derive(Clone)]
enum Shape {
    Scalar {
        text: String,
        is_merge_key: bool,
    },
    /// The keys of each item, if all of them are mappings.
    Sequence(Option<Vec<Vec<String>>>),
    Mapping(Vec<String>),
}

struct Translator<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// Declares a variable for each value that is used more than once, so that aliases cannot multiply the code.
    declarations: String,
    variables: usize,
}

pub fn translate(text: &str) -> Result<Translation, SyntaxError> {
    let parser = Parser::new_from_str(text);
    let translator = Translator { parser, anchors: HashMap::new(), declarations: String::new(), variables: 0 };
    translator.stream().map_err(|error| SyntaxError {
        message: error.info().into(),
        line: error.marker().line(),
        column: error.marker().col() + 1,
    })
}

impl<'a> Translator<'a> {
    fn stream(mut self) -> Result<Translation, ScanError> {
        let mut documents = Vec::new();
        while let Some((event, _)) = self.parser.next().transpose()? {
            if matches!(event, Event::DocumentStart(_)) {
                documents.extend(self.node(0)?);
            }
        }
        let (value, keys) = match &documents[..] {
            [] => ("null".into(), Vec::new()),
            [Node { code, shape: Shape::Mapping(keys) }] => (code.clone(), keys.clone()),
            [Node { code, .. }] => (code.clone(), Vec::new()),
            _ => (array(documents.into_iter().map(|document| document.code)), Vec::new()),
        };
        Ok(Translation { code: format!("{}return {value};", self.declarations), keys, needs: None })
    }

    /// The next value, or `None` at the end of a collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, ScanError> {
        let Some((event, Span { start, .. })) = self.parser.next().transpose()? else { return Ok(None) };
        let (anchor, mut node) = match event {
            _ if depth > MAX_DEPTH => return Err(fault(start, &format!("it nests more than {MAX_DEPTH} levels deep"))),
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                return known.map(Some).ok_or_else(|| fault(start, "an alias stands inside the value that it names"));
            }
            Event::Scalar(text, style, anchor, tag) => (anchor, scalar(&text, style, tag.as_deref())),
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth + 1, start)?),
            _ => return Ok(None),
        };
        if anchor != 0 {
            node.code = self.declare(&node.code);
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn declare(&mut self, code: &str) -> String {
        self.variables += 1;
        write!(self.declarations, "const v{}={code};", self.variables).expect("a String takes any write");
        format!("v{}", self.variables)
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, ScanError> {
        let items: Vec<_> = std::iter::from_fn(|| self.node(depth).transpose()).collect::<Result<_, _>>()?;
        let (codes, shapes): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item.code, item.shape)).unzip();
        let keys = shapes.into_iter().map(|shape| if let Shape::Mapping(keys) = shape { Some(keys) } else { None });
        Ok(Node { code: array(codes.into_iter()), shape: Shape::Sequence(keys.collect()) })
    }

    fn mapping(&mut self, depth: usize, start: Marker) -> Result<Node, ScanError> {
        let (mut entries, mut merged) = (IndexMap::new(), HashSet::new());
        while let Some(key) = self.node(depth)? {
            let Shape::Scalar { text, is_merge_key } = key.shape else {
                return Err(fault(start, "a key is a list or a mapping, which no JavaScript object can have"));
            };
            let Some(value) = self.node(depth)? else { break };
            let (sources, code) = match value.shape {
                Shape::Mapping(keys) if is_merge_key => (vec![keys], format!("[{}]", value.code)),
                Shape::Sequence(Some(sources)) if is_merge_key => (sources, value.code),
                _ => {
                    // A key that overrides a merged one keeps its own place in the order.
                    if merged.remove(&text) {
                        entries.shift_remove(&text);
                    }
                    entries.insert(text, value.code);
                    continue;
                }
            };
            let variable = self.declare(&code);
            for (index, keys) in sources.into_iter().enumerate() {
                for key in keys {
                    entries.entry(key).or_insert_with_key(|key| {
                        merged.insert(key.clone());
                        format!("{variable}[{index}][{}]", string(key))
                    });
                }
            }
        }
        let (keys, codes): (Vec<String>, Vec<String>) = entries.into_iter().unzip();
        Ok(Node { code: object(keys.iter().map(String::as_str).zip(codes)), shape: Shape::Mapping(keys) })
    }
}

fn fault(at: Marker, message: &str) -> ScanError {
    ScanError::new(at, message.into())
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Node {
    let is_typed = |tag: &Tag| tag.is_yaml_core_schema() && matches!(&*tag.suffix, "null" | "bool" | "int" | "float");
    let is_plain = style == ScalarStyle::Plain && tag.is_none_or(is_typed);
    let literal = match text {
        _ if !is_plain => None,
        "" | "~" | "null" | "Null" | "NULL" => Some("null".into()),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Some(text.to_ascii_lowercase()),
        _ => parse_number(text).map(number),
    };
    let code = literal.clone().unwrap_or_else(|| string(text));
    let is_merge_key = is_plain && text == "<<";
    Node { code, shape: Shape::Scalar { text: literal.unwrap_or_else(|| text.into()), is_merge_key } }
}

fn parse_number(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let in_radix = |digits: &str, radix: u32| {
        let add = |sum: f64, digit: char| Some(sum * f64::from(radix) + f64::from(digit.to_digit(radix)?));
        digits.chars().try_fold(0.0, add).filter(|_| !digits.is_empty())
    };
    match (text, unsigned) {
        (".nan" | ".NaN" | ".NAN", _) => Some(f64::NAN),
        (_, ".inf" | ".Inf" | ".INF") => Some(if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY }),
        _ if text.starts_with("0x") => in_radix(&text[2..], 16),
        _ if text.starts_with("0o") => in_radix(&text[2..], 8),
        // Rust would also take words such as `infinity`.
        _ => text.parse().ok().filter(|_| unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.')),
    }
}
