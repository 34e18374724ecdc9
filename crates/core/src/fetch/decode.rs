//! Decompresses a response's body. Its headers stay as the server sent them, as in Node and Bun.

use std::io;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, header};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

type Body = BoxStream<'static, io::Result<Bytes>>;
type Reader = StreamReader<Body, Bytes>;

pub const ACCEPTED: HeaderValue = HeaderValue::from_static("gzip, deflate, br");
/// Node's limit. Each coding holds buffers, and a server chooses how many there are.
const MAX_CODINGS: usize = 5;
const CHUNK_BYTES: usize = 64 << 10;

/// `body` without the codings that `headers` name. It stays as it is if one of them is unknown.
pub fn decode(headers: &HeaderMap, body: Body) -> Body {
    let values = headers.get_all(header::CONTENT_ENCODING).iter();
    let names = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let decoders: Vec<_> = names.map(|name| decoder(name.trim_ascii())).collect::<Option<_>>().unwrap_or_default();
    if decoders.len() > MAX_CODINGS {
        let error = io::Error::other(format!("the response has more than {MAX_CODINGS} content codings"));
        return stream::iter([Err(error)]).boxed();
    }
    decoders.into_iter().rfold(body, |body, decoder| {
        let decoded = async move {
            let mut reader = StreamReader::new(body);
            // A response without a body, such as one to HEAD, still names its coding.
            let is_empty = reader.fill_buf().await?.is_empty();
            io::Result::Ok(if is_empty { stream::empty().boxed() } else { decoder(reader) })
        };
        stream::once(decoded).try_flatten().fuse().boxed()
    })
}

fn decoder(coding: &[u8]) -> Option<fn(Reader) -> Body> {
    Some(match &coding.to_ascii_lowercase()[..] {
        b"gzip" | b"x-gzip" => gunzip,
        b"deflate" => |reader| chunks(ZlibDecoder::new(reader)),
        b"br" => |reader| chunks(BrotliDecoder::new(reader)),
        b"identity" => |reader| chunks(reader),
        _ => return None,
    })
}

/// Reads every member. Like other clients, it ignores whatever else follows one, such as a stray line break.
fn gunzip(reader: Reader) -> Body {
    const MEMBER_START: u8 = 0x1f;
    let next = |mut member: GzipDecoder<Reader>| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while member.read_buf(&mut chunk).await? == 0 {
            let mut rest = member.into_inner();
            if rest.fill_buf().await?.first() != Some(&MEMBER_START) {
                return Ok(None);
            }
            member = GzipDecoder::new(rest);
        }
        Ok(Some((chunk.into(), member)))
    };
    stream::try_unfold(GzipDecoder::new(reader), next).boxed()
}

fn chunks(reader: impl AsyncRead + Send + 'static) -> Body {
    ReaderStream::with_capacity(reader, CHUNK_BYTES).boxed()
}
