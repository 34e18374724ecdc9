//! Managing what only an embedding program has: native tools, and a home folder of its own.

use futures::StreamExt;
use serde_json::json;

use super::*;
use crate::tests::{Nothing, in_project};
use crate::{CallError, Context};

#[test]
fn a_grant_holds_from_the_next_call_and_until_it_is_forgotten() {
    in_project(async |builder, _| {
        let length = async |_: Nothing, ctx: Context| ctx.secret("api.key").await.map(|key| key.len());
        let host = builder.watch().tool("length", length).build().unwrap();
        host.project().secrets().set_in_file("api.key", "hunter2").unwrap();
        let is_refused = async || matches!(host.call("length", json!({})).await, Err(CallError::Refused(_)));
        assert!(is_refused().await);

        let permissions = host.permissions();
        let mut changes = permissions.changes();
        permissions.allow("length", &[permissions.need("secret", "api.key").unwrap()]).await.unwrap();
        changes.next().await;
        assert_eq!(host.call("length", json!({})).await.unwrap().to_text(), "7");

        let [holder] = &permissions.list()[..] else { panic!("there is one holder") };
        assert_eq!((&*holder.source, holder.rules[0].action), ("native:length", CallAction::Allow));
        permissions.forget(holder.grants[0].answer.as_ref().unwrap()).unwrap();
        assert!(is_refused().await);

        assert!(matches!(permissions.deny("lenght").await, Err(Error::Invalid(why)) if why.contains("`length`")));
        permissions.deny("length").await.unwrap();
        assert_eq!(host.list().await.visible().count(), 0);
    });
}

#[test]
fn a_broken_configuration_keeps_the_trust_that_it_had() {
    in_project(async |builder, root| {
        let (project, file) = (builder.project().unwrap(), root.path().join(".toolhost/config.json"));
        let good = r#"{ "permissions": { "tools": { "a": { "net": ["a.test"] } } } }"#;
        std::fs::create_dir(file.parent().unwrap()).unwrap();
        std::fs::write(&file, good).unwrap();
        project.trust().accept().unwrap();

        std::fs::write(&file, "{").unwrap();
        assert!(project.trust().accept().is_err());
        std::fs::write(&file, good).unwrap();
        assert_eq!((project.trust().accepted().len(), project.trust().waiting().len()), (1, 0));
    });
}
