//! The HTTP handshake that turns a connection into SPDY or a WebSocket.

use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::{HeaderMap, HeaderName, Response, StatusCode, response::Builder};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");

/// How channels travel on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Spdy,
    WebSocket,
    SpdyInWebSocket,
}

/// What may be spoken for one kind of request.
pub(super) type Protocols = [(Transport, &'static str)];

pub(super) const COMMAND: &Protocols = &[
    (Transport::Spdy, "v4.channel.k8s.io"),
    (Transport::WebSocket, "v5.channel.k8s.io"),
    (Transport::WebSocket, "v4.channel.k8s.io"),
];

pub(super) const FORWARD: &Protocols = &[
    (Transport::Spdy, "portforward.k8s.io"),
    (Transport::WebSocket, "v4.channel.k8s.io"),
    (Transport::SpdyInWebSocket, "SPDY/3.1+portforward.k8s.io"),
];

/// Picks the first of the client's protocols that is `known`, and starts the answer. An error is
/// the status and the text to refuse with.
pub(super) fn negotiate(
    request: &HeaderMap,
    known: &Protocols,
) -> Result<(Transport, Builder), (StatusCode, String)> {
    let wants = |name: &str| list(request, &UPGRADE).any(|item| item.eq_ignore_ascii_case(name));
    let answer =
        Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header(CONNECTION, "Upgrade");
    let (answer, header) = match request.get(SEC_WEBSOCKET_KEY) {
        Some(key) if wants("websocket") => {
            let proof = derive_accept_key(key.as_bytes());
            let answer = answer.header(UPGRADE, "websocket").header(SEC_WEBSOCKET_ACCEPT, proof);
            (answer, SEC_WEBSOCKET_PROTOCOL)
        }
        _ if wants("SPDY/3.1") => (answer.header(UPGRADE, "SPDY/3.1"), SPDY_PROTOCOL),
        _ => {
            let text = "this URL needs an upgrade to SPDY/3.1 or to a WebSocket";
            return Err((StatusCode::BAD_REQUEST, text.into()));
        }
    };
    let spdy = header == SPDY_PROTOCOL;
    let usable = || known.iter().filter(|(transport, _)| (*transport == Transport::Spdy) == spdy);
    let chosen = list(request, &header).find_map(|offer| usable().find(|(_, name)| *name == offer));
    match chosen {
        Some((transport, name)) => Ok((*transport, answer.header(header, *name))),
        None => {
            let names: Vec<_> = usable().map(|(_, name)| *name).collect();
            Err((StatusCode::FORBIDDEN, format!("{header} must offer {}", names.join(" or "))))
        }
    }
}

/// The items of a header that may be repeated, or hold a list, or both.
fn list<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[(HeaderName, &'static str)]) -> HeaderMap {
        lines.iter().map(|(name, value)| (name.clone(), value.parse().unwrap())).collect()
    }

    #[test]
    fn spdy_takes_version_4_from_what_client_go_offers() {
        let request = headers(&[
            (UPGRADE, "SPDY/3.1"),
            (SPDY_PROTOCOL, "v5.channel.k8s.io"),
            (SPDY_PROTOCOL, "v4.channel.k8s.io"),
        ]);
        let (transport, answer) = negotiate(&request, COMMAND).unwrap();
        assert_eq!(transport, Transport::Spdy);
        assert_eq!(answer.headers_ref().unwrap()[SPDY_PROTOCOL], "v4.channel.k8s.io");
        let refusal = "x-stream-protocol-version must offer portforward.k8s.io".to_owned();
        assert_eq!(negotiate(&request, FORWARD).unwrap_err(), (StatusCode::FORBIDDEN, refusal));
    }

    #[test]
    fn a_websocket_gets_the_clients_first_choice_and_the_proof_of_rfc_6455() {
        let request = headers(&[
            (UPGRADE, "WebSocket"),
            (SEC_WEBSOCKET_KEY, "dGhlIHNhbXBsZSBub25jZQ=="),
            (SEC_WEBSOCKET_PROTOCOL, "chat, v4.channel.k8s.io, v5.channel.k8s.io"),
        ]);
        let (transport, answer) = negotiate(&request, COMMAND).unwrap();
        let answer = answer.headers_ref().unwrap();
        assert_eq!(transport, Transport::WebSocket);
        assert_eq!(answer[SEC_WEBSOCKET_PROTOCOL], "v4.channel.k8s.io");
        assert_eq!(answer[SEC_WEBSOCKET_ACCEPT], "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    }

    #[test]
    fn plain_http_is_refused() {
        assert_eq!(negotiate(&HeaderMap::new(), COMMAND).unwrap_err().0, StatusCode::BAD_REQUEST);
    }
}
