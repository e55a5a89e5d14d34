//! The floor for a gRPC service: h2 with Sluicegate's allocator, giving every call a fixed answer.

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use tokio::net::{TcpListener, TcpStream};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const OK: &[u8] = b"\0\0\0\0\x02\x08\x01";

fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).expect("an address to listen on");
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            tokio::spawn(serve(stream));
        }
    })
}

async fn serve(stream: TcpStream) -> Result<(), h2::Error> {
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
