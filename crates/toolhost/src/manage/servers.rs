//! Trying mounted servers, and signing in to them and to providers.

use std::future::IntoFuture;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{RawQuery, State};
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use toolhost_core::Caller;
use toolhost_core::login::{Login, SignIn};
use toolhost_mount::StartError;
use toolhost_policy::{OAuth, ServerKind, Source, Store, Target, Template, nearest, resolve_path};

use super::Error;
use crate::{Host, with_causes};

const CALLBACK_PATH: &str = "/callback";

/// What `toolhost login` and `logout` do, and what `add` and `remove` need of a host. Made by [`Host::servers`].
#[derive(Clone, Copy)]
pub struct Servers<'a>(pub(crate) &'a Host);

impl Host {
    /// Trying mounted servers, and signing in.
    pub fn servers(&self) -> Servers<'_> {
        Servers(self)
    }
}

impl Servers<'_> {
    /// Starts the server `name` as the configuration is now, and gives the number of its tools. `caller` is asked about
    /// what it needs to start.
    pub async fn start(self, name: &str, caller: Arc<dyn Caller>) -> Result<usize, StartError> {
        self.0.engine.reload_policy();
        self.0.mounts.try_server(name, caller).await
    }

    /// Forgets a server's stored answers and its package lock file, so that a later server of that name inherits
    /// neither. Returns its data folder, if it has one.
    pub fn forget(self, name: &str) -> Result<Option<PathBuf>, Error> {
        let target = Target::Tool { source: Source::Server(name.into()), name: Target::WHOLE_SOURCE.into() };
        Store::new(self.0.engine.project()).revoke(&target).map_err(Error::failed)?;
        let policy = self.0.engine.policy();
        let Some(ServerKind::Local(local)) = policy.config().servers.get(name).map(|server| &server.kind) else {
            return Ok(None);
        };
        for lock in local.package.iter().map(|package| &package.lock_file).filter(|lock| resolve_path(lock) == **lock) {
            std::fs::remove_file(lock).ok();
            lock.parent().map(std::fs::remove_dir);
        }
        Ok(local.folders.data().parent().filter(|folder| folder.exists()).map(Into::into))
    }

    /// Begins to sign in to the remote server or the provider `name`.
    pub async fn login(self, name: &str) -> Result<PendingLogin, Error> {
        let (login, mut settings) = self.find(name).await?;
        for text in [&mut settings.client_id, &mut settings.client_secret].into_iter().flatten() {
            *text = self.0.engine.render(&Template::parse(text)).await.map_err(Error::invalid)?;
        }
        let port = settings.callback_port.unwrap_or(0);
        let cannot_listen = |error| Error::failed(format!("cannot listen on port {port} for the browser: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        let callback = format!("http://{}{CALLBACK_PATH}", listener.local_addr().map_err(cannot_listen)?);
        let callback = Url::parse(&callback).map_err(Error::failed)?;
        let sign_in = login.sign_in(settings, &callback).await.map_err(|error| {
            let remedy =
                "If it takes only clients that it knows, register one and set `oauth.clientId` in its settings";
            Error::failed(format!("cannot sign in to `{name}`: {}\n{remedy}", with_causes(&error)))
        })?;
        Ok(PendingLogin { sign_in, listener, callback })
    }

    /// Forgets the login of the remote server or the provider `name`, and says whether there was one.
    pub async fn logout(self, name: &str) -> Result<bool, Error> {
        self.find(name).await?.0.forget().await.map_err(Error::failed)
    }

    async fn find(self, name: &str) -> Result<(Login, OAuth), Error> {
        let (engine, policy) = (&self.0.engine, self.0.engine.policy());
        let config = policy.config();
        let provider = config.providers.iter().find(|provider| provider.name == name);
        let provider = provider.and_then(|provider| Some((provider.address(), provider.oauth.as_ref()?)));
        let (address, settings) = match (config.servers.get(name).map(|server| &server.kind), provider) {
            (Some(ServerKind::Remote(remote)), _) => {
                let address = engine.render(&remote.url).await.map_err(Error::invalid)?;
                let not_an_address = |_| Error::invalid(format!("the `url` of `{name}` is not an address"));
                (Url::parse(&address).map_err(not_an_address)?, &remote.oauth)
            }
            (_, Some((address, settings))) => (address.clone(), settings),
            (Some(ServerKind::Local(_)), None) => {
                return Err(Error::invalid(format!("`{name}` is a program, and has no login; give it a key in `env`")));
            }
            (None, None) => {
                let hint = match nearest(name, config.servers.keys().map(String::as_str)) {
                    Some(near) => format!(". Did you mean `{near}`?"),
                    None if policy.waiting_for_trust().is_empty() => String::new(),
                    None => ". Part of this project's configuration waits for `toolhost trust`".into(),
                };
                return Err(Error::invalid(format!(
                    "no server, and no provider with `oauth`, is named `{name}`{hint}"
                )));
            }
        };
        Ok((engine.login(&address), settings.clone()))
    }
}

/// A sign-in that waits for the person to consent in a browser.
pub struct PendingLogin {
    sign_in: SignIn,
    listener: TcpListener,
    callback: Url,
}

impl PendingLogin {
    /// The page to open.
    pub fn url(&self) -> &str {
        self.sign_in.url().as_str()
    }

    /// Waits for the browser to come back, and stores the tokens.
    ///
    /// A browser on another machine cannot reach this one. The person then pastes the address at which it ended, and
    /// `pasted` gives that.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), Error> {
        let Self { sign_in, listener, callback } = self;
        let (sender, mut queries) = mpsc::channel(16);
        let receive = async |State(queries): State<mpsc::Sender<Option<String>>>, RawQuery(query): RawQuery| {
            queries.send(query).await.ok();
            "toolhost has the answer. You can close this page and go back to the terminal."
        };
        let routes = axum::Router::new().route(CALLBACK_PATH, axum::routing::get(receive)).with_state(sender);
        // The server runs in a task, so that it can answer the browser while the code is exchanged for tokens.
        let _serving =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
        let from_browser = async {
            // Any page or program can send a request to this port.
            loop {
                let mut address = callback.clone();
                address.set_query(queries.recv().await?.as_deref());
                if sign_in.is_answered_by(&address) {
                    return Some(address);
                }
            }
        };
        let address = tokio::select! {
            address = from_browser => address,
            text = pasted => Url::parse(text.trim()).ok().filter(|address| sign_in.is_answered_by(address)),
        };
        let address = address.ok_or_else(|| {
            Error::invalid(format!("that is not the address that ends this sign-in, which starts with {callback}?"))
        })?;
        sign_in.finish(&address).await.map_err(|error| Error::failed(with_causes(&error)))
    }
}
