//! Paths, hosts and patterns, against simple models.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn covers(grant: &str, host: &str, port: u16) -> Option<Reach> {
    Endpoint::parse(grant).unwrap().reach(&Endpoint::new(host, port))
}

#[test]
fn hosts_match_by_name_and_not_by_likeness() {
    assert_eq!(covers("API.Example.com.", "api.example.COM", 443), Some(Reach::Named));
    assert_eq!(covers("https://example.com/", "example.com", 443), Some(Reach::Named));
    assert_eq!(covers("bücher.test", "xn--bcher-kva.test", 80), Some(Reach::Named));
    assert_eq!(covers("localhost:80", "::1", 80), Some(Reach::Named));
    assert_eq!(covers("[::1]:80", "2130706433", 80), Some(Reach::Named));
    assert_eq!(covers("*.example.com", "a.b.example.com", 1), Some(Reach::PublicOnly));
    for (grant, host) in [
        ("example.com", "example.com.evil.test"),
        ("example.com", "sub.example.com"),
        ("example.com:81", "example.com"),
        ("*.example.com", "example.com"),
        ("*.example.com", "badexample.com"),
        ("*.example.com", "evil.test\0.example.com"),
        ("example.com", "example%2ecom"),
        ("*", "localhost"),
        ("*", "a.localhost"),
        ("*", "0x7f.1"),
        ("*", "[::ffff:10.0.0.1]"),
    ] {
        assert_eq!(covers(grant, host, 80), None, "{grant} {host:?}");
    }
    for text in ["a b", "a:port", "a:99999", "a/path", "https://a.test/path", "a*.test", "u@a.test", ":80"] {
        assert!(Endpoint::parse(text).is_err(), "{text}");
    }
}

#[test]
fn addresses_are_classed_by_their_bytes() {
    let is_public = |text: &str| is_public_address(text.parse().unwrap());
    for text in "0.0.0.0 10.1.1.1 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1 ff02::1 64:ff9b:1::1 2001::1".split(' ') {
        assert!(!is_public(text), "{text}");
    }
    assert!(["1.1.1.1", "172.32.0.1", "100.128.0.1", "2606:4700::1"].into_iter().all(is_public));
}

#[test]
fn programs_and_names_cover_only_what_they_say() {
    let fixture = Fixture::new();
    let grants: Grants = [("run", "git"), ("unconfined", "ssh"), ("env", "AWS_*")]
        .map(|(k, t)| fixture.need(k, t))
        .into_iter()
        .collect();
    for (kind, text, expected) in [
        ("run", "git", true),
        ("run", "./git", false),
        ("unconfined", "git", false),
        ("run", "ssh", true),
        ("env", "AWS_REGION", true),
        ("env", "AWS", false),
        ("secret", "AWS_REGION", false),
    ] {
        assert_eq!(grants.covers(&fixture.need(kind, text)), expected, "{kind} {text}");
    }
}

#[test]
fn a_need_cannot_redraw_a_prompt() {
    let need = Need::Read("/r/a\n\u{1b}[2K\u{202e}'b".into());
    assert_eq!(need.to_string(), r"read /r/a\n\u{1b}[2K\u{202e}'b");
    assert_eq!(need.flag(Path::new("/r")), r"--read $'a\012\033[2K\342\200\256\047b'");
    let needs = [Need::Write("/r".into()), Need::Read("/r/a b".into()), Need::Unconfined("ssh".into())];
    assert_eq!(
        command_line("allow", "*", &needs, Path::new("/r")),
        "toolhost allow '*' --write . --read 'a b' --run-unconfined ssh"
    );
}

#[test]
fn variables_are_judged_by_name() {
    assert!(["GITHUB_TOKEN", "x-api-key", "apiKey", "DB_PASSWORD", "Authorization"].into_iter().all(looks_secret));
    assert!(!["PATH", "AUTHOR", "KEYBOARD", "MAX_TOKENS"].into_iter().any(looks_secret));
    assert!(["HOME", "LC_ALL", "NO_COLOR"].into_iter().all(is_harmless_variable));
    assert!(!["", "LC_TOKEN", "HTTPS_PROXY", "NODE_OPTIONS"].into_iter().any(is_harmless_variable));
}

fn path_of(names: &[String]) -> PathBuf {
    format!("/nowhere/{}", names.join("/")).into()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn wildcards_agree_with_a_regular_expression(pattern in "[abé*?]{0,7}", text in "[abé/]{0,8}") {
        let model = regex::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
        prop_assert_eq!(wildcard_matches(&pattern, &text), model.is_match(&text));
    }

    #[test]
    fn a_path_grant_covers_whole_names_only(
        granted in prop::collection::vec("a|ab|b", 0..3),
        wanted in prop::collection::vec("a|ab|b", 0..4),
    ) {
        let expected = wanted.starts_with(&granted);
        prop_assert_eq!(Need::Write(path_of(&granted)).covers(&Need::Read(path_of(&wanted))), expected);
        prop_assert!(!Need::Read(path_of(&granted)).covers(&Need::Write(path_of(&wanted))));
    }

    #[test]
    fn a_printed_flag_grants_what_was_asked(names in prop::collection::vec("[-~ a'\"$é][-~ a.'\"$é]{0,4}", 0..3)) {
        let (need, root) = (Need::Read(path_of(&names)), Path::new("/nowhere"));
        let words = shlex::split(&need.flag(root)).unwrap();
        prop_assert!(words.len() == 2 && !words[1].starts_with('-'));
        prop_assert_eq!(Need::parse("read", &words[1], root, Path::new("/home")), Ok(need));
    }

    #[test]
    fn credentials_stay_sensitive_in_any_case_and_place(
        folders in prop::collection::vec("[a-z]{1,3}", 0..3),
        name in r"(?i)\.env|\.env\.local|id_rsa|\.git/config|\.ssh/x",
    ) {
        prop_assert!(is_sensitive_name(&path_of(&folders).join(name)));
    }

    #[test]
    fn a_domain_wildcard_covers_whole_labels_only(
        domain in prop::collection::vec("a|ba|b", 1..3),
        host in prop::collection::vec("a|ba|b", 1..5),
    ) {
        let expected = host.len() > domain.len() && host.ends_with(&domain);
        prop_assert_eq!(covers(&format!("*.{}", domain.join(".")), &host.join("."), 443).is_some(), expected);
    }

    #[test]
    fn an_address_keeps_its_class_in_every_spelling(bits: u32) {
        let (v4, wide) = (Ipv4Addr::from(bits), u128::from(bits));
        let expected = is_public_address(v4.into());
        for v6 in [0xffff << 32 | wide, 0x64_ff9b << 96 | wide, 0x2002 << 112 | wide << 80] {
            prop_assert_eq!(is_public_address(IpAddr::V6(Ipv6Addr::from(v6))), expected);
        }
        prop_assert_eq!(covers("*", &bits.to_string(), 80).is_some(), expected);
    }

    #[test]
    fn a_value_arrives_whole_in_a_template(before in "[a$ {}é]{0,4}", value in r#"[a"\\${}:env]{1,12}"#) {
        prop_assume!(!before.contains("$${"));
        let rendered = Template::parse(&format!("{before} ${{env:X}}!")).render(&mut |_| Ok(Some(value.clone())));
        prop_assert_eq!(rendered, Ok(format!("{before} {value}!")));
    }
}
