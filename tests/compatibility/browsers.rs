//! Playwright drives a confined Chromium.

use serde_json::json;

use super::copy_package;
use crate::support::{Mock, Project};

#[test]
#[cfg_attr(feature = "portable", ignore = "needs more than three descriptors")]
fn a_program_is_given_pipes_beyond_the_standard_three() {
    let project = Project::new();
    let body = "const child = spawn('sh', ['-c', 'tr a-z A-Z <&3 >&5'], { stdio: ['ignore', 'ignore', 'inherit', 'pipe', 'ignore', 'pipe'] });
        child.stdio[3].end('sent');
        return text(child.stdio[5]);";
    project.tool("t", "import { spawn } from 'child_process'; import { text } from 'stream/consumers';", body);
    project.run(&["allow", "t", "--run", "sh", "--run", "tr"]).ok();
    assert_eq!(project.run(&["call", "t"]).ok(), "SENT");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs more than three descriptors")]
fn playwright_reads_a_granted_page_and_no_other() {
    let (project, granted, other) = (Project::new(), Mock::saying("hello"), Mock::saying("hello"));
    copy_package(&project, "playwright-core", "node_modules/playwright-core");
    let body = "await using browser = await chromium.launch({ executablePath: Bun.which('chromium') });
        const page = await browser.newPage();
        await page.goto(`http://${input.address}/`);
        return await page.evaluate(() => document.body.innerText);";
    project.tool("t", "import { chromium } from 'playwright-core';", body);
    project.run(&["allow", "t", "--run", "chromium", "--net", &granted.address]).ok();
    assert_eq!(project.call("t", json!({ "address": granted.address })).ok(), "hello");
    project.call("t", json!({ "address": other.address })).fails(3, &other.address);
    assert_eq!(other.connections(), 0);
}
