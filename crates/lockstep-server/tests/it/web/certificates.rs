//! A certificate from files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, NamedGroup, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use web_transport_quinn::ClientBuilder;

use super::*;
use crate::player::play_until;
use crate::process::{program, run};

pub(super) struct Pair {
    pub(super) chain: String,
    pub(super) key: String,
    certificate: CertificateDer<'static>,
}

impl Pair {
    pub(super) fn trusting_client(&self) -> Outcome<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        Ok(ClientConfig::builder_with_provider(web_transport_quinn::crypto::default_provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}

pub(super) fn new_pair() -> Pair {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let certificate =
        rcgen::CertificateParams::new(["relay".into()]).unwrap().self_signed(&key).unwrap();
    Pair { chain: certificate.pem(), key: key.serialize_pem(), certificate: certificate.into() }
}

pub(super) fn store(folder: &Path, chain: &str, key: &str) -> WebOptions {
    fs::write(folder.join("chain.pem"), chain).unwrap();
    fs::write(folder.join("key.pem"), key).unwrap();
    WebOptions::default().certificate_files(folder.join("chain.pem"), folder.join("key.pem"))
}

async fn open_tls(web: SocketAddr, config: ClientConfig) -> Outcome<TlsStream<TcpStream>> {
    let stream = TcpStream::connect(web).await?;
    Ok(TlsConnector::from(Arc::new(config)).connect("relay".try_into()?, stream).await?)
}

fn open_pinned(carrier: Carrier, web: SocketAddr, pair: &Pair) -> Outcome<StandIn> {
    block_on(async {
        if carrier == Carrier::WebTransport {
            let client =
                ClientBuilder::new().with_server_certificates(vec![pair.certificate.clone()])?;
            return Ok(StandIn::on_session(stand_in::open_session(&client, web, &[]).await?));
        }
        StandIn::on_stream(open_tls(web, pair.trusting_client()?).await?, &[]).await
    })
}

#[test]
fn a_new_certificate_is_taken_once_it_is_whole_and_drops_nobody() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), new_pair(), new_pair());
    let (_server, web) = serve(quick_config(), store(folder.path(), &old.chain, &old.key));
    let opens = |pair| CARRIERS.map(|carrier| open_pinned(carrier, web, pair).is_ok());
    // A stand-in never connects again, so the match ends only if both connections last.
    let mut players =
        CARRIERS.map(|it| join(open_pinned(it, web, &old).unwrap(), "tls", Options::default()));
    play_to(&mut players, 10);

    // These frames take longer than the relay waits between two looks at the files.
    let _ = store(folder.path(), &new.chain, &old.key);
    play_to(&mut players, 330);
    assert_eq!((opens(&old), opens(&new)), ([true; 2], [false; 2]));

    let _ = store(folder.path(), &new.chain, &new.key);
    play_until(&mut players, |_| open_pinned(Carrier::WebSocket, web, &new).is_ok());
    assert_eq!((opens(&old), opens(&new)), ([false; 2], [true; 2]));
    finish(&mut players, 30);
}

#[test]
fn a_caller_that_also_offers_a_slow_curve_gets_the_quick_one() {
    let (folder, pair) = (tempfile::tempdir().unwrap(), new_pair());
    let (_server, web) = serve(quick_config(), store(folder.path(), &pair.chain, &pair.key));
    let config = pair.trusting_client().unwrap();
    assert!(config.crypto_provider().kx_groups.iter().any(|it| it.name() == NamedGroup::secp384r1));
    let stream = block_on(open_tls(web, config));
    let group = stream.unwrap().get_ref().1.negotiated_key_exchange_group().unwrap().name();
    assert_eq!(group, NamedGroup::X25519);
}

#[test]
fn files_are_read_as_editors_save_them() {
    let (folder, pair) = (tempfile::tempdir().unwrap(), new_pair());
    let mangle = |text: &str| {
        format!("\u{feff}{}\r\n\r\n", text.replace("\r\n", "\n").replace('\n', "\r\n"))
    };
    let both = format!("Issued to the relay\n\n{}\n{}", pair.key, pair.chain);
    for (chain, key) in [(mangle(&pair.chain), mangle(&pair.key)), (both.clone(), both)] {
        let (_server, web) = serve(quick_config(), store(folder.path(), &chain, &key));
        assert!(open_pinned(Carrier::WebSocket, web, &pair).is_ok());
    }
}

#[test]
fn the_program_names_the_file_and_what_is_wrong_with_it() {
    let (folder, pair, other) = (tempfile::tempdir().unwrap(), new_pair(), new_pair());
    let fails_with = |args: &str, expected: &str| {
        let args = format!("--listen 127.0.0.1:0 --web-listen 127.0.0.1:0 {args}");
        let error =
            run(program(&Vec::from_iter(args.split(' '))).current_dir(&folder)).unwrap_err();
        assert!(error.contains(expected) && !error.contains("BEGIN"), "{error}");
    };
    let files = "--web-cert-file chain.pem --web-key-file key.pem";
    fails_with(files, "cannot use \"chain.pem\" for the certificate: ");
    for (chain, key, expected) in [
        (
            &pair.key,
            &pair.chain,
            "\"chain.pem\" for the certificate: it holds no whole PEM certificate",
        ),
        (&pair.chain, &pair.chain, "\"key.pem\" for the certificate: it holds no PEM private key"),
        (&pair.chain, &other.key, "it is not the key of the first certificate in \"chain.pem\""),
    ] {
        let _ = store(folder.path(), chain, key);
        fails_with(files, expected);
    }
    fails_with("--web-cert-file chain.pem", "--web-key-file");
    fails_with("--web-origin game.example", "\"game.example\" is not an origin");
}
