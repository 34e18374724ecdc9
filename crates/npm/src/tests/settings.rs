//! Tests of `.npmrc` settings.

use super::*;

#[test]
fn a_token_is_sent_with_or_without_a_slash_before_its_key() {
    for slash in ["/", ""] {
        let registry = registry();
        let npmrc = format!("{}{slash}:_authToken=t0ken", registry.url.trim_start_matches("http:"));
        let project = Project::new(json!({ "leaf": "1" }));
        install_with(&settings_with(&registry.url, &npmrc, &[]), &project.request()).unwrap();
        let with_token = registry.requests().iter().filter(|request| request.contains("Bearer t0ken")).count();
        assert_eq!(with_token, 2, "{npmrc}");
    }
}

#[test]
fn releases_younger_than_the_minimum_age_are_passed_over() {
    let registry = Registry::start();
    for name in ["leaf", "tagged"] {
        registry.publish(name, "1.0.0", json!({ "published": "2020-01-01T00:00:00.000Z" }));
        registry.publish(name, "1.1.0", json!({ "published": "2999-01-01T00:00:00.000Z" }));
    }
    let project = Project::new(json!({ "leaf": "1", "tagged": "latest", "exact": "npm:leaf@1.1.0" }));
    project.write(".npmrc", "min-release-age=7\n");
    let untrusted = [project.folder.join(".npmrc")];
    let error = install_with(&settings_with(&registry.url, "min-release-age=0", &untrusted), &project.request());
    assert!(error.unwrap_err().to_string().contains("minimum dependency date"));
    let found = ["leaf", "tagged", "exact"].map(|name| project.resolve(&[name]));
    assert_eq!(found, [Some("1.0.0".into()), Some("1.0.0".into()), None]);
    assert!(!registry.requests().concat().contains("vnd.npm.install"), "the short list has no dates");
}
