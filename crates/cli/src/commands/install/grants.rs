//! Grants ahead of time, for a client that cannot show a permission question.

use toolhost::Need;
use toolhost::manage::{CallAction, Holder, Permissions};

use crate::{output, terminal};

/// A tool whose first call would have to ask.
struct MissingGrants<'a> {
    tool: &'a str,
    needs: Vec<Need>,
}

/// Offers to allow each tool that would have to ask, with what it seems to need. `is_agreed` accepts all of them
/// without asking.
pub async fn offer(permissions: Permissions<'_>, holders: &[Holder], is_agreed: bool) -> anyhow::Result<()> {
    let rules = holders.iter().flat_map(|holder| &holder.rules).filter(|rule| rule.action != CallAction::Deny);
    let wanted = rules.filter_map(|rule| {
        let needs = permissions.will_ask(&rule.tool);
        (rule.action == CallAction::AskOnce || !needs.is_empty()).then_some(MissingGrants { tool: &rule.tool, needs })
    });
    let wanted: Vec<_> = wanted.collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let line = |wanted: &MissingGrants| permissions.allow_command(wanted.tool, &wanted.needs);
    let lines: String = wanted.iter().map(|wanted| format!("\n  {}", line(wanted))).collect();
    let question = format!("This client cannot show permission questions. These would let its tools work now:{lines}");
    let menu = [("all", "Allow all of them"), ("each", "Decide for each tool"), ("none", "Not now")];
    let picked = if is_agreed { Some("all") } else { terminal::pick(&question, &menu).map(|index| menu[index].0) };
    let Some(picked) = picked else {
        output::tell(&format!("{question}\nRun those that you agree with, or all of them with `--allow`."));
        return Ok(());
    };
    for wanted in &wanted {
        let agrees = || terminal::pick(&line(wanted), &[("yes", "Yes"), ("no", "No")]) == Some(0);
        if picked == "all" || picked == "each" && agrees() {
            let allowed = permissions.allow(wanted.tool, &wanted.needs).await?;
            let granted: String = allowed.granted.iter().map(|need| format!("\n  and may {need}")).collect();
            output::tell(&format!("{} may be called{granted}", wanted.tool));
        }
    }
    Ok(())
}
