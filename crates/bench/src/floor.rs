//! The floors for a service: hyper or h2 with Sluicegate's allocator, and a fixed answer.

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const OK: &[u8] = b"\0\0\0\0\x02\x08\x01";

fn main() -> std::io::Result<()> {
    let [protocol, address] = [1, 2].map(|n| std::env::args().nth(n).expect("h2|http ADDRESS"));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            match protocol.as_str() {
                "h2" => drop(tokio::spawn(serve_h2(stream))),
                _ => drop(tokio::spawn(serve_http(stream))),
            }
        }
    })
}

async fn serve_http(stream: TcpStream) -> hyper::Result<()> {
    let answer = service_fn(async |request: Request<Incoming>| {
        request.into_body().collect().await?;
        hyper::Result::Ok(Response::new(Full::new(Bytes::from_static(br#"{"allowed":true}"#))))
    });
    http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), answer).await
}

async fn serve_h2(stream: TcpStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((call, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(answer(call.into_body(), respond));
    }
    Ok(())
}

async fn answer(mut body: RecvStream, mut respond: SendResponse<Bytes>) -> Result<(), h2::Error> {
    while body.data().await.transpose()?.is_some() {}
    let mut head = Response::new(());
    head.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") });
    let mut stream = respond.send_response(head, false)?;
    stream.send_data(Bytes::from_static(OK), false)?;
    let success = const { (HeaderName::from_static("grpc-status"), HeaderValue::from_static("0")) };
    stream.send_trailers(HeaderMap::from_iter([success]))
}
