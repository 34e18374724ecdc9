//! Starts sandboxes: this executable again, or a fork of a template that has already booted V8.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{LazyLock, mpsc};

use tokio::process::{Child, Command};
use toolhost_protocol::{EXTRA_CA_CERTS_VARIABLE, Flavor, LaunchOptions, send_with_descriptors};

use super::process::{Process, ProcessHandle};
use crate::platform;
use crate::services::Services;

/// Read by native code in the sandbox. Tools see only what `Start` gives them.
const NATIVE_VARIABLES: [&str; 8] =
    [EXTRA_CA_CERTS_VARIABLE, "HOME", "LANG", "LC_ALL", "SSL_CERT_DIR", "SSL_CERT_FILE", "TZ", "TZDIR"];

#[derive(Default)]
pub struct Launcher {
    templates: Vec<Template>,
    expects_many: bool,
}

/// A process with V8 booted, from which sandboxes are forked. It exits once this is dropped and its forks have ended.
struct Template {
    options: LaunchOptions,
    requests: UnixStream,
}

impl Launcher {
    /// Makes even the first process a fork. One that runs alone is ready sooner without a template.
    pub fn expect_many(&mut self) {
        self.expects_many = true;
    }

    /// Starts a process of `flavor` or a fuller one. `locale` replaces the host's.
    pub fn start(
        &mut self,
        services: &Services,
        flavor: Flavor,
        memory_mb: u64,
        locale: Option<&str>,
    ) -> io::Result<Process> {
        let dirs = &services.project.dirs;
        let hidden = vec![dirs.data.clone(), dirs.state.clone()];
        let options = LaunchOptions { flavor, memory_mb, hidden, is_template: false };
        let is_one_of_many = std::mem::replace(&mut self.expects_many, true);
        // V8 takes its locale when it boots.
        if !(platform::CAN_FORK_SANDBOXES && is_one_of_many && locale.is_none()) {
            return Process::new(options.clone(), |[main, blocking, printed]| {
                let mut command = command(&options);
                command.envs(locale.map(|locale| ("LC_ALL", locale))).kill_on_drop(true);
                command.stdin(main).stdout(blocking).stderr(printed);
                spawn_from_a_lasting_thread(command).map(ProcessHandle::Child)
            });
        }

        self.templates.retain(|template| template.options.memory_mb == memory_mb);
        let fitting = self.templates.iter().enumerate().filter(|(_, template)| template.options.flavor >= flavor);
        if let Some((index, template)) = fitting.min_by_key(|(_, template)| template.options.flavor) {
            match template.fork() {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => drop(self.templates.remove(index)),
                forked => return forked,
            }
        }
        let template = Template::start(LaunchOptions { is_template: true, ..options })?;
        let forked = template.fork();
        self.templates.push(template);
        forked
    }
}

impl Template {
    fn start(options: LaunchOptions) -> io::Result<Self> {
        let (requests, theirs) = UnixStream::pair()?;
        let mut command = command(&options);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
        tokio::spawn(relay_errors(command.spawn()?));
        Ok(Self { options, requests })
    }

    /// Asks the template to fork, without waiting. The sockets buffer whatever is sent to the new process meanwhile.
    fn fork(&self) -> io::Result<Process> {
        Process::new(self.options.clone(), |[main, blocking, printed]| {
            let (lifeline, theirs) = UnixStream::pair()?;
            let descriptors = [main.as_fd(), blocking.as_fd(), printed.as_fd(), theirs.as_fd()];
            send_with_descriptors(&self.requests, &[0], &descriptors)?;
            Ok(ProcessHandle::Fork(lifeline))
        })
    }
}

/// A template only ever prints why it could not boot.
async fn relay_errors(mut template: Child) -> io::Result<()> {
    if let Some(mut printed) = template.stderr.take() {
        tokio::io::copy(&mut printed, &mut tokio::io::stderr()).await?;
    }
    Ok(())
}

fn command(options: &LaunchOptions) -> Command {
    let mut command = Command::new(platform::own_executable());
    command
        .arg0("toolhost")
        .args(options.to_arguments())
        .env_clear()
        .envs(NATIVE_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        // Ctrl-C is the host's to handle.
        .process_group(0);
    command
}

/// The kernel kills a sandbox when the thread that started it ends, and an embedding program's threads come and go.
fn spawn_from_a_lasting_thread(mut command: Command) -> io::Result<Child> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, inbox) = mpsc::channel::<Job>();
        std::thread::spawn(move || inbox.into_iter().for_each(|job| job()));
        jobs
    });
    if std::thread::current().name() == Some("main") {
        return command.spawn();
    }
    let (runtime, (reply, started)) = (tokio::runtime::Handle::current(), mpsc::channel());
    let job = move || {
        let _context = runtime.enter();
        reply.send(command.spawn()).ok();
    };
    JOBS.send(Box::new(job)).ok();
    started.recv().map_err(io::Error::other)?
}
