use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use testkit::Proxy;

use crate::support::{GENEROUS, curl, proxy, run, serve};

/// A private authority, and a certificate for 127.0.0.1 from it.
struct Authority {
    ca: String,
    cert: String,
    key: String,
    _folder: TempDir,
}

impl Authority {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let save = |name, pem: String| {
            fs::write(folder.path().join(name), pem).unwrap();
            folder.path().join(name).display().to_string()
        };
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        Self {
            ca: save("ca.pem", issuer.pem()),
            cert: save("cert.pem", names.signed_by(&key, &issuer).unwrap().pem()),
            key: save("key.pem", key.serialize_pem()),
            _folder: folder,
        }
    }

    fn serving(&self) -> [&str; 4] {
        ["--tls-cert", &self.cert, "--tls-key", &self.key]
    }
}

#[test]
fn the_gateway_speaks_tls_on_both_sides_and_verifies_the_upstream() {
    let (ours, other) = (Authority::new(), Authority::new());
    let app = Proxy::nginx(|port| {
        format!(
            "server {{ listen 127.0.0.1:{port} ssl http2; ssl_certificate {}; ssl_certificate_key {};
                return 200 '$server_protocol $http_x_forwarded_proto '; }}",
            ours.cert, ours.key
        )
    });
    let fetch = |flags: &[&str], version| {
        let flags = [&ours.serving(), flags].concat();
        let gateway = proxy(&app.url().replace("http", "https"), GENEROUS, &flags);
        let url = format!("https://127.0.0.1:{}/", gateway.port());
        curl(&["--cacert", &ours.ca, version, "-w", "%{http_version} %{http_code}", &url]).out
    };
    assert_eq!(fetch(&["--upstream-ca", &ours.ca], "--http2"), "HTTP/1.1 https 2 200");
    let http2 = ["--upstream-ca", &ours.ca, "--upstream-http2"];
    assert_eq!(fetch(&http2, "--http1.1"), "HTTP/2.0 https 1.1 200");
    assert!(fetch(&["--upstream-ca", &other.ca], "--http2").ends_with("502"));
}

#[test]
fn the_service_can_require_a_client_certificate() {
    let (ours, other) = (Authority::new(), Authority::new());
    let service = serve(GENEROUS, &[&ours.serving()[..], &["--tls-client-ca", &ours.ca]].concat());
    let url = format!("https://127.0.0.1:{}/v1/check", service.port());
    let check = |identity: &[&str]| {
        let call = ["--cacert", &ours.ca, "-d", r#"{"attributes": {"ip": "192.0.2.1"}}"#, &url];
        curl(&[identity, &call].concat()).out.contains(r#""allowed":true"#)
    };
    assert!(check(&["--cert", &ours.cert, "--key", &ours.key]));
    assert!(!check(&["--cert", &other.cert, "--key", &other.key]));
    assert!(!check(&[]));
    assert_eq!(service.decisions("all", "allowed"), 1);
}

#[test]
fn a_wrong_file_is_named() {
    let (ours, other) = (Authority::new(), Authority::new());
    let serve = |cert, key| {
        run(
            &[],
            &["serve", "--limit=1/s", "--listen=127.0.0.1:0", "--tls-cert", cert, "--tls-key", key],
        )
    };
    serve(&ours.cert, &other.key).fails_with(&other.key);
    serve(&ours.key, &ours.key).fails_with("no PEM certificate");
    serve(&ours.cert, "absent.pem").fails_with("absent.pem");
}
