//! Tokens, signatures and TLS, and where secrets do not go.

use std::io::{Read, Seek};
use std::sync::Arc;

use lakeql_core::{ErrorKind, Outcome};
use lakeql_fabric_mock::Certificate;
use lakeql_iceberg::{Catalog, RestAuth, RestCatalog, RestConfig};
use lakeql_storage::StorageOptions;
use openssl::hash::MessageDigest;
use openssl::sha::sha256;
use serde_json::{Value, json};

use super::scripted::{Reply, Scripted, Seen, all_of, id, ok, refusal, sales, table};

fn oauth2(token_url: Option<String>) -> RestAuth {
    RestAuth::OAuth2 { client_id: "etl".into(), client_secret: "hunter2 &/secret".into(), scope: None, token_url }
}

fn sigv4(config: &mut RestConfig) {
    config.auth = RestAuth::SigV4 { region: None, signing_name: "glue".into() };
    config.storage = StorageOptions::from_variables([
        ("AWS_ACCESS_KEY_ID", "hunter2-id"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2-key"),
        ("AWS_SESSION_TOKEN", "hunter2-session"),
        ("AWS_REGION", "eu-west-1"),
    ]);
}

/// Grants `hunter2-1`, `hunter2-2` and so on, and answers other requests by `answer`.
async fn granting(expires_in: Value, mut answer: impl FnMut(&Seen) -> Reply + Send + 'static) -> Scripted {
    let mut granted = 0;
    Scripted::start(move |seen| match seen.line.as_str() {
        "POST /v1/oauth/tokens" => {
            granted += 1;
            ok(json!({ "access_token": format!("hunter2-{granted}"), "expires_in": expires_in }))
        }
        "GET /v1/config" => ok(json!({})),
        _ => answer(seen),
    })
    .await
}

fn tokens(server: &Scripted, start: &str) -> Vec<String> {
    server.seen(start).iter().map(|seen| seen.header("authorization").to_owned()).collect()
}

#[tokio::test]
async fn a_token_goes_over_tls_to_a_server_that_is_trusted() {
    let certificate = Certificate::generate();
    let server = Scripted::with_tls(&certificate, |_| table()).await;
    let connect = |authority| {
        server.catalog(|config| {
            (config.auth, config.ca_certificate) = (RestAuth::Token("hunter2\n".into()), authority);
            config.allow_plain_credentials = false;
        })
    };
    let error = connect(None).load(&id()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.message().contains("ca_certificate"), "{error}");
    connect(Some(certificate.path().into())).load(&id()).await.unwrap();
    assert_eq!(tokens(&server, ""), ["Bearer hunter2"; 2]);
    assert_eq!(server.seen("")[1].header("x-iceberg-access-delegation"), "vended-credentials");
}

#[test]
fn settings_that_cannot_work_safely_are_refused_at_once() {
    let glue = || RestAuth::SigV4 { region: Some("eu-west-1".into()), signing_name: "glue".into() };
    for (url, auth, cause) in [
        ("http://127.0.0.1:1", RestAuth::Token("hunter2".into()), "no TLS"),
        ("http://127.0.0.1:1", oauth2(Some("https://127.0.0.1:1".into())), "no TLS"),
        ("http://127.0.0.1:1", glue(), "no TLS"),
        ("https://127.0.0.1:1", oauth2(Some("http://127.0.0.1:1/?hunter2".into())), "no TLS"),
        ("https://127.0.0.1:1", oauth2(Some("https://etl:hunter2@127.0.0.1:1".into())), "password"),
        ("https://127.0.0.1:1", RestAuth::Token("hunter2\r\nHost: other".into()), "line break"),
        ("https://127.0.0.1:1", glue(), "there are no credentials"),
    ] {
        let mut config = RestConfig::from_url(url).unwrap();
        (config.auth, config.storage) = (auth, StorageOptions::new());
        let shown = format!("{config:?} {}", all_of(&RestCatalog::new(config.clone()).unwrap_err()));
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn a_token_is_shared_until_its_end_is_near() {
    for (expires_in, last) in [(json!(3600), 1), (json!(null), 1), (json!(u64::MAX), 1), (json!(0), 3), (json!("0"), 3)]
    {
        let server = granting(expires_in, |_| table()).await;
        let (catalog, name) = (server.catalog(|config| config.auth = oauth2(None)), id());
        futures::try_join!(catalog.load(&name), catalog.load(&name)).unwrap();
        assert_eq!(tokens(&server, "GET").into_iter().max(), Some(format!("Bearer hunter2-{last}")));
        let form = "grant_type=client_credentials&client_id=etl&client_secret=hunter2+%26%2Fsecret&scope=catalog";
        assert_eq!(server.seen("POST")[0].body, form);
    }
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let server = granting(json!(3600), |seen| match seen.header("authorization") {
        "Bearer hunter2-2" if seen.line.starts_with("POST") => table(),
        _ => refusal(401, "NotAuthorizedException", "revoked"),
    })
    .await;
    let catalog = server.catalog(|config| config.auth = oauth2(None));
    catalog.commit(&id(), &[], &[]).await.unwrap();
    assert_eq!(tokens(&server, "POST /v1/namespaces"), ["Bearer hunter2-1", "Bearer hunter2-2"]);
    assert_eq!(catalog.load(&id()).await.unwrap_err().kind(), ErrorKind::Auth);
    assert_eq!(tokens(&server, "GET /v1/namespaces"), ["Bearer hunter2-2", "Bearer hunter2-3"]);
}

#[tokio::test]
async fn a_token_servers_failure_is_tried_again_and_leaves_no_commit_in_doubt() {
    let granted = ok(json!({ "access_token": "hunter2", "expires_in": 0 }));
    let refused = Reply::Http(400, String::new(), json!({ "error": "invalid_scope" }).to_string());
    let provider = Scripted::giving([granted, Reply::HangUp, refused]).await;
    let server = Scripted::giving([table()]).await;
    let catalog = server.catalog(|config| config.auth = oauth2(Some(format!("{}/token", provider.url))));
    let error = catalog.commit(&id(), &[], &[]).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Auth, Outcome::Unchanged));
    assert!(error.message().contains("invalid_scope"), "{error}");
    assert_eq!((provider.lines().len(), server.lines()), (3, vec!["GET /v1/config".to_owned()]));
}

#[tokio::test]
async fn no_redirect_is_followed() {
    let elsewhere = Scripted::giving([table()]).await;
    let moved = Reply::Http(307, format!("Location: {}/v1/config\r\n", elsewhere.url), String::new());
    let server = Scripted::start(move |_| moved.clone()).await;
    for auth in [RestAuth::Token("hunter2".into()), oauth2(None)] {
        let error = server.catalog(|config| config.auth = auth).load(&id()).await.unwrap_err();
        assert!(error.message().contains("Redirects are not followed"), "{error}");
    }
    assert!(elsewhere.lines().is_empty());
}

#[tokio::test]
async fn a_signature_covers_the_path_and_the_body() {
    let server = Scripted::giving([table()]).await;
    server.catalog(sigv4).commit(&sales().table("a b"), &[], &[]).await.unwrap();
    let seen = &server.seen("POST")[0];

    // AWS's algorithm, by another library. Outside S3, a path is escaped twice.
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let hmac = |key: Vec<u8>, text: &str| {
        let key = openssl::pkey::PKey::hmac(&key).unwrap();
        openssl::sign::Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(text.as_bytes()).unwrap()
    };
    let names = "accept;content-type;host;x-amz-content-sha256;x-amz-date;x-amz-security-token";
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", seen.header(name))).collect();
    let body = hex(&sha256(seen.body.as_bytes()));
    let request = format!("POST\n/v1/namespaces/sales/tables/a%2520b\n\n{headers}\n{names}\n{body}");
    let time = seen.header("x-amz-date");
    let scope = format!("{}/eu-west-1/glue/aws4_request", &time[..8]);
    let key = scope.split('/').fold(b"AWS4hunter2-key".to_vec(), hmac);
    let signature =
        hex(&hmac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex(&sha256(request.as_bytes())))));
    let expected =
        format!("AWS4-HMAC-SHA256 Credential=hunter2-id/{scope}, SignedHeaders={names}, Signature={signature}");
    assert_eq!((seen.header("authorization"), seen.header("x-amz-security-token")), (&*expected, "hunter2-session"));
}

#[tokio::test]
async fn no_secret_is_shown_even_when_the_server_echoes_it() {
    let log = Arc::new(tempfile::tempfile().unwrap());
    // With only one subscriber alive, another test's thread could switch an event off for good.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let logger = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log.clone()).finish();
    let _logging = tracing::subscriber::set_default(logger);

    let echoes: [fn(String) -> Reply; 6] = [
        |echo| refusal(401, &echo, &echo),
        |echo| refusal(400, "Long", &format!("{}{echo}", "x".repeat(555))),
        |echo| Reply::Http(403, String::new(), echo.replace('-', "&#45;")),
        |echo| Reply::Http(302, format!("Location: /?{echo}\r\n"), json!({ "message": echo }).to_string()),
        |echo| ok(json!({ "access_token": [echo], "storage-credentials": echo })),
        |echo| ok(json!({ "metadata": { "format-version": echo } })),
    ];
    let ways: [fn(&mut RestConfig); 3] =
        [|config| config.auth = RestAuth::Token("hunter2-token".into()), |config| config.auth = oauth2(None), sigv4];
    let mut shown = String::new();
    for echo in echoes {
        let answer = move |seen: &Seen| {
            let secret = if seen.body.is_empty() { "" } else { "hunter2 &/secret" };
            echo([seen.header("authorization"), seen.header("x-amz-security-token"), &seen.body, secret].join(" "))
        };
        for server in [granting(json!(3600), answer).await, Scripted::start(answer).await] {
            for way in ways {
                let catalog = server.catalog(way);
                shown += &format!("{catalog:?} {}\n", all_of(&catalog.load(&id()).await.unwrap_err()));
            }
        }
    }
    (&*log).rewind().unwrap();
    (&*log).read_to_string(&mut shown).unwrap();
    assert!(shown.contains("Bearer ***") && shown.contains("client_secret=***") && shown.contains("catalog replied"));
    assert_eq!(shown.lines().find(|line| line.contains("hunt")), None);
}
