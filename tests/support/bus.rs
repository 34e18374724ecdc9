//! A D-Bus session bus that is private to one project.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::Project;

pub struct SessionBus(Child);

impl SessionBus {
    /// Starts a bus, and returns it with its address. The project's later commands use this bus.
    pub fn start(project: &mut Project) -> (Self, String) {
        let config = format!(
            "<busconfig><listen>unix:path={}/bus</listen><policy context='default'>\
             <allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>",
            project.base.display()
        );
        let mut daemon = project.write("../bus.conf", config).program("dbus-daemon");
        daemon.args(["--config-file=../bus.conf", "--nofork", "--print-address"]);
        let mut bus =
            Self(daemon.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("this test needs dbus-daemon"));
        let address = BufReader::new(bus.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        project.set("DBUS_SESSION_BUS_ADDRESS", &address);
        (bus, address)
    }
}

impl Drop for SessionBus {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
