mod mount;

pub use mount::{MountChange, Mounts, ResourceSubscription};
