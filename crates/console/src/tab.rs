//! The WebSocket of one browser tab. It sends project changes and call events, and receives calls, answers and input to
//! store. Closing the tab cancels its calls.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fastwebsockets::upgrade::UpgradeFut;
use fastwebsockets::{FragmentCollectorRead, Frame, OpCode, WebSocketError};
use futures::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use toolhost::CancellationToken;

use crate::calls::PageCall;
use crate::{App, Failure, events};

/// What the page sends. It numbers its own calls.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Message {
    /// `input` is JSON text, so that no number is rounded.
    Call {
        call: u64,
        tool: String,
        input: String,
    },
    Cancel {
        call: u64,
    },
    Answer {
        question: u64,
        value: Value,
    },
    Store {
        key: String,
        value: Value,
    },
}

pub struct Tab {
    pub app: Arc<App>,
    outbox: mpsc::UnboundedSender<String>,
    closed: CancellationToken,
    calls: Mutex<HashMap<u64, CancellationToken>>,
    questions_asked: AtomicU64,
    questions: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

pub async fn connect(State(app): State<Arc<App>>, mut request: Request) -> Result<Response, Failure> {
    let (response, socket) = fastwebsockets::upgrade::upgrade(&mut request)
        .map_err(|error| Failure(StatusCode::BAD_REQUEST, error.to_string()))?;
    tokio::spawn(Tab::serve(app, socket));
    Ok(response.into_response())
}

impl Tab {
    async fn serve(app: Arc<App>, socket: UpgradeFut) -> Result<(), WebSocketError> {
        let (reader, mut writer) = socket.await?.split(tokio::io::split);
        let (outbox, mut queue) = mpsc::unbounded_channel();
        let (calls, questions_asked, questions) = Default::default();
        let tab = Arc::new(Self { closed: app.stopping.child_token(), app, outbox, calls, questions_asked, questions });
        let _cancel_calls = tab.closed.clone().drop_guard();
        // While this is held, MCP clients' calls wait for an answer from the page. Otherwise they are refused, and
        // their requests are only listed.
        let _watching = tab.app.host.project().approvals().watch();

        tab.send(json!({ "type": "stored", "value": tab.app.stored.all() }));
        let receiving = async {
            // A browser sends no pings, and takes the end of the connection as the answer to its closing frame.
            let mut no_reply = |_| async { Ok::<_, Infallible>(()) };
            let mut reader = FragmentCollectorRead::new(reader);
            loop {
                let frame = reader.read_frame(&mut no_reply).await?;
                match (frame.opcode, serde_json::from_slice(&frame.payload)) {
                    (OpCode::Text, Ok(message)) => tab.receive(message),
                    (OpCode::Close, _) => return Ok(()),
                    _ => {}
                }
            }
        };
        let sending = async {
            let queued = futures::stream::poll_fn(|context| queue.poll_recv(context));
            // What is queued goes first, since the page needs its stored input before it shows the project.
            let first = |_: &mut ()| futures::stream::PollNext::Left;
            let mut messages = futures::stream::select_with_strategy(queued, events::changes(&tab.app.host), first);
            while let Some(text) = messages.next().await {
                writer.write_frame(Frame::text(text.into_bytes().into())).await?;
            }
            Ok(())
        };
        tokio::select! { ended = receiving => ended, ended = sending => ended }
    }

    fn receive(self: &Arc<Self>, message: Message) {
        match message {
            Message::Call { call, tool, input } => {
                let (tab, cancel) = (self.clone(), self.closed.child_token());
                self.calls.lock().insert(call, cancel.clone());
                self.app.tasks.spawn(async move {
                    PageCall::run(tab.clone(), call, tool, input, cancel).await;
                    tab.calls.lock().remove(&call);
                });
            }
            Message::Cancel { call } => self.calls.lock().get(&call).into_iter().for_each(CancellationToken::cancel),
            Message::Answer { question, value } => {
                if let Some(asker) = self.questions.lock().remove(&question) {
                    asker.send(value).ok();
                }
            }
            Message::Store { key, value } => self.app.stored.set(key, value),
        }
    }

    pub fn send(&self, message: Value) {
        self.outbox.send(message.to_string()).ok();
    }

    /// Sends a question and waits for its answer. `None` once the page has gone.
    pub async fn ask(&self, mut question: Value) -> Option<Value> {
        let (id, (asker, answer)) = (self.questions_asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        {
            let mut open = self.questions.lock();
            open.retain(|_, asker| !asker.is_closed());
            open.insert(id, asker);
        }
        question["id"] = id.into();
        self.send(question);
        self.closed.run_until_cancelled(answer).await?.ok()
    }
}
