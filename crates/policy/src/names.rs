//! Classifies files and variables by name: credentials, protected configuration and harmless variables.
//!
//! Invariant: paths are judged in folded form, because some file systems open `.ENV` as `.env`.

use std::path::Path;

use crate::project::MARKERS;

/// A path with its letter case and Unicode aliases folded away. Only ever used to refuse.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct FoldedPath(String);

impl FoldedPath {
    pub fn new(path: &Path) -> Self {
        let text = path.to_string_lossy();
        if text.is_ascii() {
            return Self(text.to_ascii_lowercase());
        }
        let is_ignored = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        Self(
            text.chars().filter(|c| !is_ignored(c)).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect(),
        )
    }

    /// Whether this is `folder` or lies beneath it.
    pub fn within(&self, folder: &FoldedPath) -> bool {
        self.0.strip_prefix(folder.0.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// How many names the path has.
    pub fn depth(&self) -> usize {
        self.names().count()
    }

    /// The depth of the deepest of `paths` that this is within.
    pub fn depth_within(&self, paths: &[FoldedPath]) -> Option<usize> {
        paths.iter().filter(|path| self.within(path)).map(FoldedPath::depth).max()
    }

    /// Whether this is in one of the kernel's own file systems.
    pub fn is_system(&self) -> bool {
        matches!(self.names().next(), Some("proc" | "sys" | "dev"))
    }

    fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The depth of the last name for which `test(parent, name, is beneath .git)` holds.
    fn deepest(&self, test: impl Fn(&str, &str, bool) -> bool) -> Option<usize> {
        let (mut parent, mut in_git, mut found) = ("", false, None);
        for (index, name) in self.names().enumerate() {
            if test(parent, name, in_git) {
                found = Some(index + 1);
            }
            // Submodules and linked worktrees keep a git folder of their own further down.
            in_git = name == ".git" || in_git && (parent != ".git" || matches!(name, "modules" | "worktrees"));
            parent = name;
        }
        found
    }

    /// How deep a grant must reach to open this path, if its name says that it holds credentials.
    pub fn sensitive_depth(&self) -> Option<usize> {
        if self.names().next_back().is_some_and(is_credential_file) {
            return Some(self.depth());
        }
        self.deepest(|parent, name, in_git| {
            matches!(name, ".ssh" | ".gnupg" | ".aws" | ".kube" | ".password-store")
                || matches!((parent, name), (".docker", "config.json") | ("share", "keyrings") | ("gh", "hosts.yml"))
                || matches!((parent, name), ("opencode" | ".codex", "auth.json" | "mcp-auth.json"))
                || in_git && name == "config"
                || is_audit_log(parent, name)
                // Release 0.1.0 kept whole results here.
                || (parent, name) == (".toolhost", "output")
        })
    }

    /// How deep a grant must reach to write this path, if its name says that some program runs or obeys it.
    pub fn protected_depth(&self) -> Option<usize> {
        // A `.git` file points git at another folder, with that folder's hooks.
        if self.names().next_back() == Some(".git") {
            return Some(self.depth());
        }
        self.deepest(|parent, name, in_git| {
            CLIENT_FILES.contains(&name)
                || in_git && GIT_ENTRIES.contains(&name)
                || MARKERS.contains(&parent) && MARKER_ENTRIES.contains(&name)
                || CLIENT_ENTRIES.contains(&(parent, name))
        })
    }

    /// Whether a folder of this name has protected entries, wherever it is.
    pub fn holds_protected_names(&self) -> bool {
        let name = self.names().next_back().unwrap_or_default();
        MARKERS.contains(&name)
            || CLIENT_ENTRIES.iter().any(|(folder, _)| *folder == name)
            || self.0.contains("/.git/modules")
            || self.0.contains("/.git/worktrees")
    }

    /// Whether this is some project's audit log, or a rotated part of it.
    pub fn is_audit_log(&self) -> bool {
        let mut names = self.names().rev();
        names.next().zip(names.next()).is_some_and(|(name, parent)| is_audit_log(parent, name))
    }
}

/// MCP clients' configuration files, which are protected in any folder.
pub(crate) const CLIENT_FILES: [&str; 5] =
    [".mcp.json", "opencode.json", "opencode.jsonc", ".claude.json", "claude_desktop_config.json"];
/// The entries of a `.git` folder that decide what git runs.
pub(crate) const GIT_ENTRIES: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// The protected entries of a folder such as `.toolhost`.
pub(crate) const MARKER_ENTRIES: [&str; 18] = [
    "servers",
    "tools",
    "tool",
    "hooks",
    "plugins",
    "plugin",
    "agents",
    "agent",
    "commands",
    "command",
    "node_modules",
    "package.json",
    "tsconfig.json",
    ".npmrc",
    "config.json",
    "permissions.json",
    "hooks.json",
    "mcp.json",
];
/// Other programs' protected settings, each as a folder and an entry in it.
pub(crate) const CLIENT_ENTRIES: [(&str, &str); 12] = [
    (".claude", "settings.json"),
    (".claude", "settings.local.json"),
    (".claude", "hooks"),
    (".codex", "config.toml"),
    (".cursor", "mcp.json"),
    (".cursor", "hooks.json"),
    (".gemini", "settings.json"),
    (".pi", "extensions"),
    (".pi", "settings.json"),
    (".vscode", "mcp.json"),
    (".vscode", "settings.json"),
    (".vscode", "tasks.json"),
];

fn is_audit_log(parent: &str, name: &str) -> bool {
    matches!(parent, ".toolhost" | ".kition")
        && name.starts_with("audit")
        && (name.contains(".jsonl") || name.ends_with(".lock"))
}

fn is_credential_file(name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    match extension {
        "example" | "sample" | "template" | "dist" | "pub" => false,
        "env" | "envrc" | "key" | "p8" | "p12" | "pfx" | "ppk" | "jks" | "keystore" => true,
        "pem" => {
            let is_public = |word: &str| {
                matches!(word, "ca" | "cacert" | "cert" | "certs" | "chain" | "fullchain" | "pub" | "public" | "roots")
            };
            stem.contains("priv")
                || stem.contains("key") && !stem.contains("pub")
                || !stem.split(['-', '_', '.']).any(is_public)
        }
        _ => {
            [".env.", ".env-", ".env_"].iter().any(|prefix| name.starts_with(prefix))
                || ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].iter().any(|key| name.starts_with(key))
                || matches!(name, ".npmrc" | ".netrc" | ".pypirc" | ".pgpass" | ".git-credentials" | ".dev.vars")
                || matches!(name, ".mcp.json" | "mcp.json" | ".claude.json" | "claude_desktop_config.json")
                || matches!(name, ".credentials.json" | "credentials.toml")
        }
    }
}

/// Whether the name of `path` says that it holds credentials: `.env` files, private keys, `.git/config` and the like.
pub fn is_sensitive_name(path: &Path) -> bool {
    FoldedPath::new(path).sensitive_depth().is_some()
}

/// Whether the name of `path` says that some program runs or obeys it, so that a grant on a parent does not write it.
pub fn is_protected_name(path: &Path) -> bool {
    FoldedPath::new(path).protected_depth().is_some()
}

/// Whether any tool may read this variable: it describes the machine, or is a switch that Node and packages probe.
pub fn is_harmless_variable(name: &str) -> bool {
    const NAMES: &str = "HOME PATH PWD USER USERNAME LOGNAME SHELL HOSTNAME LANG LANGUAGE TZ TMPDIR TMP TEMP OS OSTYPE \
        TERM TERM_PROGRAM TERM_PROGRAM_VERSION COLORTERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE \
        EDITOR VISUAL PAGER CI GITHUB_ACTIONS DEBUG NODE_ENV NODE_DEBUG NODE_DISABLE_COLORS NODE_NO_WARNINGS \
        NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME \
        USERPROFILE APPDATA LOCALAPPDATA PATHEXT COMSPEC SYSTEMROOT WSL_DISTRO_NAME";
    NAMES.split(' ').any(|harmless| harmless == name) || name.starts_with("LC_") && !looks_secret(name)
}

/// Whether a variable, header or key of this name probably holds a credential.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    ["secret", "password", "passwd", "passphrase", "credential", "authorization"].iter().any(|part| name.contains(part))
        || ["database_url", "connection_string", "webhook"].iter().any(|part| name.contains(part))
        || words.any(|word| {
            matches!(word, "key" | "pass" | "pat" | "auth" | "cookie" | "dsn" | "jwt" | "bearer")
                || ["token", "apikey", "accesskey", "privatekey"].iter().any(|end| word.ends_with(end))
        })
}
