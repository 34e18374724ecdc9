//! Our parsers, on text built from the pieces that they look for. `make fuzz` gives these many more cases.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const HOSTS: &str = r"(http://|localhost|a|B|test|127|0x7f|ffff|80|65536|::|xn--|%2e|[\[\].:*/@#? \x00é。-]){0,9}";
const TEMPLATES: &str = r"(\$\{|\{env:|\{file:|env:|secret:|kition:|:-|A|[${}~/ é\n]){0,14}";
const JSONC: &str = r#"(//|/\*|\*/|"a"|"limits"|null|1e999|-|0|\\u|\\|d800|[{}\[\]:,"' \r\n\x{feff}é]){0,24}"#;
const KEYS: &str = "permissions|permission|tools|default|net|read|write|run|env|secrets|limits|timeoutMs|memoryMb|vault|\
    providers|match|baseUrl|headers|retry|attempts|servers|mcp|mcpServers|type|command|args|url|hooks|matcher|bash|\\*";
const FILES: [&str; 6] =
    [CONFIG, USER_CONFIG, "opencode.jsonc", ".kition/permissions.json", ".kition/hooks.json", ".kition/mcp.json"];

fn configurations() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop::sample::select(vec![json!(0), json!(-1), json!(1.5), json!(u64::MAX)]),
        "allow|ask|deny|stdio|local|remote|https://a\\.test/|\\.\\.|~|é|".prop_map(Value::from),
        TEMPLATES.prop_map(Value::from),
    ];
    leaves.prop_recursive(5, 40, 4, |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((KEYS, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn fuzz_an_endpoint_reads_back_as_itself(text in HOSTS) {
        if let Ok(endpoint) = Endpoint::parse(&text) {
            prop_assert!(endpoint.host.bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert_eq!(Endpoint::parse(&endpoint.to_string()), Ok(endpoint));
        }
    }

    #[test]
    fn fuzz_a_wildcard_never_covers_a_private_address(text in HOSTS) {
        let wanted = Endpoint::new(&text, 80);
        if Endpoint::new("*", None).reach(&wanted).is_some() {
            prop_assert!(wanted.host != "localhost" && wanted.address().is_none_or(is_public_address));
        }
    }

    #[test]
    fn fuzz_a_template_never_expands_a_value(text in TEMPLATES) {
        let nowhere = Path::new("/nonexistent");
        let opencode = Template::parse_opencode(&text, nowhere, nowhere);
        for template in [Template::parse(&text), Template::parse_kition(&text), opencode] {
            let mut lookups = 0;
            if template.files().next().is_none() {
                let rendered = template.render(&mut |_| {
                    lookups += 1;
                    Ok(Some("${env:VALUE}".into()))
                });
                prop_assert_eq!(rendered.unwrap().matches("${env:VALUE}").count(), lookups);
            }
        }
    }

    #[test]
    fn fuzz_jsonc_agrees_with_json(text in JSONC) {
        let ours = parse_jsonc::<Value>(&text).map_err(|error| error.to_string());
        if let Ok(plain @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(&text) {
            prop_assert_eq!(ours, Ok(plain));
        }
    }

    #[test]
    fn fuzz_an_untrusted_configuration_grants_nothing(file in 0..FILES.len(), configuration in configurations()) {
        thread_local!(static FIXTURE: Fixture = Fixture::new());
        FIXTURE.with(|fixture| {
            let policy = fixture.write(FILES[file], configuration.to_string()).policy();
            fs::remove_file(fixture.path(FILES[file])).unwrap();
            if FILES[file] != USER_CONFIG {
                prop_assert!(policy.grants(&fixture.project_tool("bash"), &["bash".into()]).is_empty());
                prop_assert_ne!(fixture.action(&policy, "bash"), CallAction::Allow);
            }
            Ok(())
        })?;
    }
}
