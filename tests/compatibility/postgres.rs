//! The `pg` package against a real PostgreSQL.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{copy_package, opencode_tool};
use crate::support::{Project, Run};

const NOBODY: u32 = 65534;
const PG_AND_ITS_DEPENDENCIES: &str = "pg pg-connection-string pg-int8 pg-pool pg-protocol pg-types pgpass \
    postgres-array postgres-bytea postgres-date postgres-interval split2 xtend";

struct Server {
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        std::fs::set_permissions(&server.folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        std::fs::write(server.folder.path().join("password"), "open-sesame").unwrap();
        server
            .run("initdb", &["data", "--no-sync", "--username=tester", "--auth=scram-sha-256", "--pwfile=password"])
            .ok();
        let options = format!("-p {port} -h 127.0.0.1 -k ''");
        server.run("pg_ctl", &["start", "--wait", "-D", "data", "-l", "log", "-o", &options]).ok();
        server
    }

    fn run(&self, program: &str, args: &[&str]) -> Run {
        // Debian keeps the server's programs off PATH.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found = versions.map(|version| version.path().join("bin").join(program)).find(|path| path.exists());
        let mut command = Command::new(found.unwrap_or_else(|| PathBuf::from(program)));
        // PostgreSQL refuses to run as root.
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .args(args)
            .current_dir(&self.folder)
            .env("LC_ALL", "C")
            .output()
            .expect("PostgreSQL is installed")
            .into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }
}

#[test]
fn a_tool_queries_postgresql_with_only_its_port_granted() {
    let (server, project) = (Server::start(), Project::new());
    for package in PG_AND_ITS_DEPENDENCIES.split(' ') {
        copy_package(&project, package, &format!(".opencode/node_modules/{package}"));
    }
    let address = format!("127.0.0.1:{}", server.port);
    let imports = format!(
        "import {{ Pool }} from 'pg'\nconst pool = new Pool({{ connectionString: 'postgres://tester:open-sesame@{address}/postgres' }})"
    );
    let body = "return (await pool.query(args.sql, args.values)).rows";
    let args = "sql: tool.schema.string(), values: tool.schema.array(tool.schema.any()).default([])";
    project.write(".opencode/tools/database.ts", opencode_tool(&imports, args, body));

    let create = json!({ "sql": "CREATE TABLE notes AS SELECT 1 AS id" });
    project.call("database", create.clone()).fails(3, &format!("--net {address}"));
    project.run(&["allow", "database", "--net", &address]).ok();
    // This would fail had the refused call got through.
    project.call("database", create).ok();
    let found = project.call("database", json!({ "sql": "SELECT id, $1::text AS word FROM notes", "values": ["a'b"] }));
    assert_eq!((found.json(), found.stderr.as_str()), (json!([{ "id": 1, "word": "a'b" }]), ""));
}
