use std::fs;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode};
use rcgen::KeyPair;
use serde_json::{Value, json};
use sluicegate::Rules;

use crate::support::{App, START, get, in_memory, rules, seconds};

/// A token of `alice` gets a limit of 100, and anything else 1.
const RULES: &str =
    "rules: [{ name: r, limit: 1/s, overrides: [{ match: { jwt.sub: alice }, limit: 100/s }] }]";

async fn is_believed(app: &App, token: &str) -> bool {
    let response = app.send(get("/").header("authorization", &format!("bearer {token}"))).await;
    response.headers()["x-ratelimit-limit"] == "100"
}

fn hmac(secret: &[u8], claims: &Value) -> String {
    encode(&Header::default(), claims, &EncodingKey::from_secret(secret).unwrap()).unwrap()
}

fn signed(key: &KeyPair, algorithm: Algorithm, id: &str) -> String {
    let read = match algorithm {
        Algorithm::ES256 => EncodingKey::from_ec_pem,
        Algorithm::EdDSA => EncodingKey::from_ed_pem,
        _ => EncodingKey::from_rsa_pem,
    };
    let header = Header { kid: Some(id.into()), ..Header::new(algorithm) };
    encode(&header, &json!({ "sub": "alice" }), &read(key.serialize_pem().as_bytes()).unwrap())
        .unwrap()
}

fn jwks(keys: &[(&str, &KeyPair)]) -> Vec<u8> {
    let jwk = |&(id, key): &(&str, &KeyPair)| {
        let [x, y] =
            [1..33, 33..65].map(|half| URL_SAFE_NO_PAD.encode(&key.public_key_raw()[half]));
        json!({ "kty": "EC", "crv": "P-256", "kid": id, "x": x, "y": y })
    };
    let unusable = [json!({ "kty": "future" }), json!({ "kty": "oct", "k": "c2VjcmV0" })];
    json!({ "keys": keys.iter().map(jwk).chain(unusable).collect::<Vec<_>>() }).to_string().into()
}

#[tokio::test]
async fn only_a_valid_token_has_claims() {
    let app = in_memory().app(rules(&format!(
        "jwt: {{ secret: s3cret, issuer: me, audience: [api, web] }}\n{RULES}"
    )));
    let valid = json!({ "sub": "alice", "iss": "me", "aud": ["x", "api"], "nbf": START, "exp": START + 60 });
    assert!(is_believed(&app, &hmac(b"s3cret", &valid)).await);
    for (claim, value) in [
        ("iss", json!("you")),
        ("iss", Value::Null),
        ("aud", json!("x")),
        ("aud", Value::Null),
        ("nbf", json!(START + 1)),
        ("exp", json!(START)),
        ("exp", json!("never")),
        ("exp", json!(-1)),
    ] {
        let mut claims = valid.clone();
        claims[claim] = value;
        assert!(!is_believed(&app, &hmac(b"s3cret", &claims)).await, "{claims}");
    }
    let unsigned = [json!({ "alg": "none" }), valid.clone()]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    for token in [hmac(b"guess", &valid), unsigned.join(".") + ".", "a.b.c".into(), String::new()] {
        assert!(!is_believed(&app, &token).await, "{token}");
    }
    app.clock.advance(seconds(60));
    assert!(
        !is_believed(&app, &hmac(b"s3cret", &valid)).await,
        "it was remembered past its expiry"
    );
}

#[tokio::test]
async fn each_kind_of_public_key_verifies_and_none_serves_as_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules.yaml");
    fs::write(&path, format!("jwt: {{ key_file: key.pem }}\n{RULES}")).unwrap();
    for (kind, algorithm) in [
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256),
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256),
        (&rcgen::PKCS_ED25519, Algorithm::EdDSA),
    ] {
        let [key, other] = [(); 2].map(|()| KeyPair::generate_for(kind).unwrap());
        fs::write(folder.path().join("key.pem"), key.public_key_pem().replace('\n', "\r\n"))
            .unwrap();
        let app = in_memory().app(Rules::load(&path).unwrap());
        assert!(is_believed(&app, &signed(&key, algorithm, "any")).await, "{algorithm:?}");
        assert!(!is_believed(&app, &signed(&other, algorithm, "any")).await);
        for secret in [key.public_key_pem().as_bytes(), key.public_key_raw()] {
            assert!(!is_believed(&app, &hmac(secret, &json!({ "sub": "alice" }))).await);
        }
        fs::write(folder.path().join("key.pem"), key.serialize_pem()).unwrap();
        assert!(Rules::load(&path).unwrap_err().to_string().contains("PUBLIC KEY"));
    }
}

#[tokio::test]
async fn fetched_keys_rotate_and_outlive_a_reload() {
    let policy = || rules(&format!("jwt: {{ jwks_url: 'https://issuer.example/keys' }}\n{RULES}"));
    let (app, [old, new]) = (
        in_memory().app(policy()),
        [(); 2].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()),
    );
    let (old_token, new_token) =
        (signed(&old, Algorithm::ES256, "old"), signed(&new, Algorithm::ES256, "new"));
    let install = |document: &[u8]| app.limiter.rules().jwks().unwrap().install(document);
    let is_missed = || app.limiter.rules().jwks().unwrap().is_missed();
    assert!(is_missed() && !is_believed(&app, &old_token).await);

    install(&jwks(&[("old", &old)])).unwrap();
    assert!(install(b"<html>").is_err() && install(&jwks(&[])).is_err());
    app.limiter.reload(policy());
    assert!(is_believed(&app, &old_token).await && !is_missed());
    assert!(!is_believed(&app, &hmac(b"secret", &json!({ "sub": "alice" }))).await);
    assert!(!is_believed(&app, &new_token).await && is_missed());

    install(&jwks(&[("new", &new)])).unwrap();
    assert!(is_believed(&app, &new_token).await && !is_believed(&app, &old_token).await);
}

#[tokio::test]
async fn claims_may_be_nested_listed_or_namespaced_and_come_in_a_cookie() {
    let app = in_memory().app(rules(
        "
jwt: { secret: s3cret, from: cookie.session }
rules:
  - name: r
    key: jwt.org.id
    limit: 1/min
    overrides: [{ match: { 'jwt.https://example.com/roles': admin }, limit: 2/min }]
",
    ));
    let of = |org: u32, role: &str| {
        let token = hmac(
            b"s3cret",
            &json!({ "org": { "id": org }, "https://example.com/roles": ["user", role] }),
        );
        get("/").header("cookie", &format!("a=1; session={token}"))
    };
    assert_eq!(app.passing(3, of(1, "guest")).await, 1);
    assert_eq!(app.passing(3, of(2, "admin")).await, 2);
}

#[test]
fn keys_over_plain_http_earn_a_warning_unless_they_are_on_this_machine() {
    let warns = |host: &str| {
        let jwt = format!("jwt: {{ jwks_url: 'http://{host}/keys', audience: a }}\n{RULES}");
        !Rules::parse(&jwt).unwrap().warnings().is_empty()
    };
    assert!(!["localhost", "localhost:81", "127.0.0.2:81", "[::1]"].into_iter().any(warns));
    assert!(["localhost.example.com", "127.example.com", "192.0.2.1"].into_iter().all(warns));
}

#[tokio::test]
async fn a_token_past_the_bound_has_no_claims() {
    let app = in_memory().app(rules(&format!("jwt: {{ secret: s3cret }}\n{RULES}")));
    let padded = |bytes| hmac(b"s3cret", &json!({ "sub": "alice", "x": "x".repeat(bytes) }));
    let tokens = [12_000, 12_500].map(padded);
    assert!(tokens[0].len() < 16 << 10 && tokens[1].len() > 16 << 10);
    assert!(is_believed(&app, &tokens[0]).await && !is_believed(&app, &tokens[1]).await);
}
