use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use super::*;

#[tokio::test]
async fn the_home_folder_and_keys_are_closed_until_granted() {
    let mut world = World::new();
    for file in ["home/diary.txt", "project/.env", "project/deep/er/id_rsa"] {
        let path = world.write(file, "private");
        let refused = world.run(&["cat", path.to_str().unwrap()]).await;
        assert_eq!((refused.exit.code, refused.stdout.as_str()), (Some(1), ""), "{file}");
        assert_eq!(refused.exit.blocked, [Need::Read(path.clone())], "{}", refused.stderr);
        world.grant("read", path.to_str().unwrap());
        assert_eq!(world.run(&["cat", path.to_str().unwrap()]).await.ok(), "private");
    }
}

#[tokio::test]
async fn a_search_passes_over_keys_unless_it_names_one() {
    let world = World::new();
    world.write("project/.env", "word=private");
    world.write("project/notes", "word");
    assert_eq!(world.run(&["grep", "-r", "word", "."]).await.ok(), "./notes:word\n");
    let refused = world.run(&["grep", "word", ".env"]).await;
    assert_eq!((refused.exit.code, refused.stdout.as_str()), (Some(2), ""));
}

#[tokio::test]
async fn a_folder_that_is_not_granted_never_looks_empty() {
    let world = World::new();
    let refused = world.shell("ls ~").await;
    assert_eq!((refused.exit.code, &refused.exit.blocked), (Some(2), &vec![Need::Read(world.home.clone())]));
    world.shell("ls . /usr /proc/self $TMPDIR").await.ok();
}

#[tokio::test]
async fn a_link_opens_nothing() {
    let world = World::new();
    symlink(world.write("home/diary.txt", "private"), world.root.join("out")).unwrap();
    symlink(world.write("project/.env", "private"), world.root.join("in")).unwrap();
    world.write("project/plain", "plain");
    assert_eq!(world.run(&["cat", "out", "in", "plain"]).await.stdout, "plain");
}

#[tokio::test]
async fn the_project_is_read_only_until_granted() {
    let mut world = World::new();
    let refused = world.run(&["touch", "new.txt"]).await;
    assert!(!world.root.join("new.txt").exists());
    assert_eq!(refused.exit.blocked, [Need::Write(world.root.join("new.txt"))], "{}", refused.stderr);
    assert_eq!(world.shell("echo hi > $TMPDIR/x; cat $TMPDIR/x").await.ok(), "hi\n");
    world.grant("write", ".");
    world.run(&["touch", "new.txt"]).await.ok();
    assert!(world.root.join("new.txt").exists());
}

#[tokio::test]
async fn a_granted_path_need_not_exist_and_leaves_no_trace_unless_written() {
    let mut world = World::new();
    for path in ["out.txt", "build", "unused/a.txt"] {
        world.grant("write", path);
    }
    world.shell("echo a > out.txt; mkdir -p build; echo b > build/b").await.ok();
    assert_eq!(world.read("project/out.txt") + &world.read("project/build/b"), "a\nb\n");
    assert!(!world.root.join("unused").exists());
}

#[tokio::test]
async fn protected_paths_stay_unwritable_in_a_writable_project() {
    let mut world = World::new();
    let files = [".toolhost/tools/a.ts", ".git/hooks/pre-commit", ".git/config", "sub/.env", "sub/opencode.json"];
    for file in files {
        world.write(&format!("project/{file}"), "original");
    }
    world.grant("write", ".");
    for file in files {
        world.shell(&format!("echo changed > {file}; rm -f {file}")).await;
        assert_eq!(world.read(&format!("project/{file}")), "original", "{file}");
    }
    world.shell("mv .git g; mv .toolhost t; mv sub node_modules").await;
    assert!(["g", "t", "node_modules"].iter().all(|name| !world.root.join(name).exists()));

    let line = "echo x > .mcp.json; mkdir -p .opencode/tools d/tools; mv -T d .kition; ln -s .mcp.json l; echo x > l";
    let refused = world.shell(line).await;
    assert!([".mcp.json", ".opencode/tools", ".kition"].iter().all(|name| !world.root.join(name).exists()));
    assert!(refused.exit.blocked.contains(&Need::Write(world.root.join(".mcp.json"))));
    // A hard link fails between mounts, so this shows that pinning split nothing.
    world.shell("echo x > sub/a && ln sub/a b && echo y > .git/HEAD").await.ok();
}

#[tokio::test]
async fn stores_and_sockets_stay_closed_inside_a_granted_home() {
    let mut world = World::new();
    let store = world.write("home/.local/share/toolhost/secrets.json", "private");
    world.write("home/notes", "notes");
    let agent = UnixListener::bind(world.home.join("agent")).unwrap();
    agent.set_nonblocking(true).unwrap();
    world.grant("write", "~");
    let line = format!("cat {0} ~/notes; echo x > {0}; mv ~/.local ~/moved", store.display());
    assert_eq!(world.shell(&line).await.stdout, "notes");
    assert_eq!(fs::read_to_string(store).unwrap(), "private");
    let connect = "import os, socket; socket.socket(socket.AF_UNIX).connect(os.path.expanduser('~/agent'))";
    assert!(world.run(&["python3", "-c", connect]).await.stderr.contains("Error"));
    assert!(agent.accept().is_err());
}

#[tokio::test]
async fn git_reports_truly_and_commits_once_the_project_is_writable() {
    let mut world = World::new();
    world.write("home/.gitconfig", "[include]\n\tpath = ~/.identity\n");
    world.write("home/.identity", "[user]\nname = Test\nemail = test@example.com\n");
    world.write("project/test.key", "a fixture");
    world.write("project/sub/a", "1");
    world.outside("git init -q && git add . && git commit -qm first && git worktree add -q ../linked");
    for root in ["project/sub", "linked", "project"] {
        world.root = world.base.join(root);
        assert_eq!(world.run(&["git", "status", "--short"]).await.ok(), "", "{root}");
    }
    assert_eq!(world.run(&["cat", ".git/config"]).await.stdout, "");
    world.grant("run", "git");
    assert_eq!(world.run(&["cat", "test.key"]).await.stdout, "");
    world.write("project/test.key", "a real key");
    let refused = world.run(&["git", "diff"]).await;
    assert_eq!((refused.stdout.as_str(), refused.exit.blocked), ("", vec![Need::Read(world.root.join("test.key"))]));
    world.write("project/test.key", "a fixture");
    world.write("project/sub/a", "2");
    let refused = world.run(&["git", "commit", "-qam", "second"]).await;
    assert_eq!(refused.exit.blocked, [Need::Write(world.root.clone())], "{}", refused.stderr);
    for root in ["project", "linked"] {
        world.root = world.base.join(root);
        world.write(&format!("{root}/sub/a"), "3");
        world.grant("write", ".");
        world.run(&["git", "commit", "-qam", root]).await.ok();
        assert_eq!(world.outside("git log -1 --format=%s"), format!("{root}\n"));
    }
}

#[tokio::test]
async fn a_script_in_the_home_folder_finds_its_installation_and_no_more() {
    let mut world = World::new();
    world.program("home/apps/demo/bin/demo", "cat ~/apps/demo/share/data ~/apps/demo/credentials");
    world.write("home/apps/demo/share/data", "data");
    world.write("home/apps/demo/credentials", "private");
    world.path = format!("{}/apps/demo/bin:{}", world.home.display(), world.path);
    assert_eq!(world.run(&["demo"]).await.stdout, "data");
}
