//! Tests of a confined program's file access.

use super::*;

/// Each line prints the same, and leaves the same files, as without confinement.
#[tokio::test]
async fn file_calls_give_the_kernels_own_results() {
    let state = "; echo \"exit $?\"; find . -printf '%p %y %m %n %l\\n' | sort";
    for line in [
        "mkdir -p a/b; echo 1 > a/b/f; ln -s a/b l; cat l/f l/../b/./f; cat l/f/ l/x/../f; ls l/; rm l/; rmdir l a a/b/.",
        "umask 0; touch a; mkdir b; mkfifo c; umask 077; touch d; mkdir e; chmod 4711 d; ln d f; ln d f; ln e g",
        "mkdir a b; touch a/x f; mv -T b a; mv -T f a; mv -T a f; mv a a/in; mv -n f a/x; mv a/ c/; mv f g/; mv c/x c/x",
        "ln -s gone l; echo 1 > l; ln -s loop loop; cat loop; set -C; echo 2 > l; echo > new/; echo > .; cat ''",
        "echo abc > f; truncate -s 1 f; touch -d @5 f; ln -s f l; touch -h -d @7 l; cp -a f l /dev/null; stat -c %Y%s f l",
        "cat <(echo in) /dev/stdin <<< here; echo out > /dev/stdout; exec 7> f; rm f; echo x >&7; cat /proc/self/fd/7",
        "mkfifo p; cat p & echo through > p; wait; (echo early > p &); cat p; timeout 0.1 cat p; echo $?",
        "mkdir d; cd d; rmdir ../d; touch f; cd ..; grep -c ^Name /proc/$$/status /proc/thread-self/stat | cut -d: -f2",
        "mkdir -p s/t; echo 1 > s/t/f; chmod 500 s/t; tar cf s.tar s; mkdir o; tar xf s.tar -C o; chmod -R u+w .; rm -r s",
        r#"python3 -Bc "
import multiprocessing, os, pty
f = os.open('.', os.O_TMPFILE | os.O_RDWR, 0o640); os.link(f'/proc/self/fd/{f}', 'made', src_dir_fd=f)
os.truncate('made', 3); os.utime(f, (1, 2)); print(os.stat('made').st_mtime, os.stat('made').st_size)
with multiprocessing.Pool(1) as pool: print(pool.map(abs, [-1]))
pty.spawn(['sh', '-c', 'echo own terminal > /dev/tty'])""#,
    ] {
        let line = format!("({line}){state}");
        let plain = Scratch::new().run_as(false, &["bash", "-c", &line]).await;
        assert_eq!(Scratch::new().shell(&line).await.output, plain.output, "{line}");
    }
}

#[tokio::test]
async fn each_change_is_announced_with_its_real_path_and_one_that_would_fail_is_not() {
    let scratch = Scratch::new();
    scratch.write("d/old", "");
    std::os::unix::fs::symlink("d", scratch.root.join("l")).unwrap();
    scratch.shell("echo > l/a; mkdir d l/b; rmdir d; rm absent; chmod 600 l/a; mv l/a l/b/../c; rm l/old").await;
    let at = |name: &str| scratch.root.join(name);
    let expected = [
        Change::Write(at("d/a")),
        Change::Create(at("d/b")),
        Change::Attributes(at("d/a")),
        Change::Rename { from: at("d/a"), to: at("d/c") },
        Change::Remove(at("d/old")),
    ];
    assert_eq!(*scratch.gate.changes.lock(), expected);
}

#[tokio::test]
async fn no_other_name_opens_a_refused_file() {
    let scratch = Scratch::new();
    scratch.write("closed/key", "private");
    let run = scratch.python(
        "os.symlink('closed/key', 'link'); held = os.open('closed/key', os.O_PATH)
for name in 'closed/key', 'link', f'/proc/self/fd/{held}', f'/dev/fd/{held}', f'/proc/self/root{os.getcwd()}/link':
    for act in open, lambda name: open(name, 'a'), lambda name: os.chmod(name, 0), lambda name: os.truncate(name, 0):
        attempt(lambda: act(name))
attempt(lambda: os.link('closed/key', 'hard')); attempt(lambda: os.rename('closed/key', 'moved'))
attempt(lambda: os.listdir('closed')); attempt(lambda: os.utime('link')); attempt(lambda: open('closed/absent'))",
    );
    assert_eq!(run.await.ok(), "EACCES ".repeat(24) + "ENOENT");
    assert_eq!(scratch.read("closed/key"), "private");
}

#[tokio::test]
async fn a_second_thread_cannot_change_a_path_after_the_check() {
    let scratch = Scratch::new();
    scratch.write("closed", "private");
    scratch.write("public", "public");
    let run = scratch.python(
        "libc, name, seen = ctypes.CDLL(None), ctypes.create_string_buffer(b'public'), set()
names = [ctypes.create_string_buffer(each) for each in (b'closed', b'public')]
def flip():
    while True:
        for each in names: libc.memcpy(name, each, 6)
threading.Thread(target=flip, daemon=True).start()
tries = 0
while (tries := tries + 1) < 2000 or len(seen) < 2:
    file = libc.open(name, os.O_RDWR if tries % 2 else os.O_RDONLY)
    seen.add(os.read(file, 9).decode() if file >= 0 else 'refused'); libc.close(file)
print(*sorted(seen))",
    );
    assert_eq!(run.await.ok(), "public refused");
}

#[tokio::test]
async fn a_stopped_program_does_not_act_on_the_error() {
    let scratch = Scratch::new();
    scratch.write("fatal", "");
    let run = scratch.shell(". ./fatal; echo went on").await;
    assert_eq!((run.exit.signal, run.output.as_str()), (Some(libc::SIGTERM), ""));
    assert_eq!(scratch.shell("trap '' TERM; . ./fatal; sleep 1000").await.exit.signal, Some(libc::SIGKILL));
}

#[tokio::test]
async fn signals_never_fail_an_open() {
    let scratch = Scratch::new();
    scratch.write("notes/a", "");
    let line = "for i in $(seq 150); do /bin/true & /bin/true & set -- notes/*; [ -e $1 ] || exit 1; done; wait";
    scratch.run_as(true, &["sh", "-c", line]).await.ok();
}
