//! AWS profiles, in a home folder of the test's own, with one mock on loopback for S3, STS and SSO.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use lakeql_core::{ErrorKind, Result, StorageOps};
use lakeql_storage::{Storage, StorageOptions};
use tempfile::TempDir;

use crate::objects::key;

const SSO_REPLY: &str = r#"{"roleCredentials":{"accessKeyId":"SSOKEY","secretAccessKey":"sso-secret",
    "sessionToken":"sso-session","expiration":4000000000000}}"#;
const STS_REPLY: &str = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIAROLEKEY0000000</AccessKeyId>\
    <SecretAccessKey>role-secret</SecretAccessKey><SessionToken>role-session</SessionToken>\
    <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>";

struct Home {
    folder: TempDir,
    endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Home {
    fn with_config(config: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let home = Self { folder: TempDir::new().unwrap(), endpoint, requests: Arc::default() };
        home.save(".aws/config", &config.replace("$HOME", home.folder.path().to_str().unwrap()));
        let requests = home.requests.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let (status, body) = match &request {
                    request if request.starts_with("GET /sso") => (200, SSO_REPLY),
                    request if request.starts_with("GET /sts") => (200, STS_REPLY),
                    request if request.contains("denied") => (403, &**request),
                    _ => (200, "<ListBucketResult/>"),
                };
                requests.lock().unwrap().push(request.clone());
                let head = format!("HTTP/1.1 {status} .\r\nconnection: close\r\ncontent-length: {}", body.len());
                write!(connection, "{head}\r\n\r\n{body}").unwrap();
            }
        });
        home
    }

    fn save(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn options(&self, variables: &[(&str, &str)]) -> StorageOptions {
        let (home, sso, sts) =
            (self.folder.path().to_str().unwrap(), format!("{}/sso", self.endpoint), format!("{}/sts", self.endpoint));
        let own = [("HOME", home), ("USERPROFILE", home), ("AWS_ALLOW_HTTP", "true"), ("AWS_ENDPOINT", &self.endpoint)];
        let services = [("AWS_SSO_ENDPOINT", &*sso), ("AWS_ENDPOINT_URL_STS", &*sts)];
        StorageOptions::from_variables(own.iter().chain(&services).chain(variables).copied())
    }

    fn open(&self, profile: &str) -> Result<Storage> {
        Storage::open("s3://lake", &self.options(&[("AWS_PROFILE", profile)]))
    }

    /// The requests that a listing makes.
    async fn list(&self, storage: &Storage) -> Vec<String> {
        storage.list(&key("")).await.unwrap();
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

#[tokio::test]
async fn a_profile_gives_its_keys_and_region_unless_something_stronger_is_set() {
    let home = Home::with_config("[profile etl]\nregion = eu-west-1\n");
    let keys = |id| format!("aws_access_key_id = {id}\naws_secret_access_key = secret\n");
    home.save(".aws/credentials", &format!("[default]\n{}[etl]\n{}", keys("USUAL"), keys("ETL")));
    let in_environment = [("AWS_ACCESS_KEY_ID", "ENV"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_PROFILE", "etl")];
    for (options, id, region) in [
        (home.options(&[]), "=USUAL/", "/us-east-1/"),
        (home.options(&[("AWS_PROFILE", "etl")]), "=ETL/", "/eu-west-1/"),
        (home.options(&[("AWS_PROFILE", "etl"), ("AWS_DEFAULT_REGION", "us-west-2")]), "=ETL/", "/us-west-2/"),
        (home.options(&in_environment), "=ENV/", "/us-east-1/"),
        (home.options(&in_environment).set("profile", "etl"), "=ETL/", "/eu-west-1/"),
    ] {
        assert_has(&home.list(&Storage::open("s3://lake", &options).unwrap()).await[0], &[id, region]);
    }
    let (provider, region) = home.options(&[("AWS_PROFILE", "etl")]).aws_credentials().unwrap();
    assert_eq!((&*provider.get_credential().await.unwrap().key_id, region.as_deref()), ("ETL", Some("eu-west-1")));
}

#[tokio::test]
async fn sso_uses_the_cached_login_and_asks_for_a_new_one() {
    let home = Home::with_config(
        "[profile sso]\nsso_session = abc\nsso_account_id = 111122223333\nsso_role_name = Loader\n\
         [sso-session abc]\nsso_region = us-east-1\nsso_start_url = https://127.0.0.1/start\n",
    );
    // The file is named by the SHA-1 of the session's name.
    let log_in = |until: &str| {
        let token = format!(r#"{{"accessToken":"login-token","expiresAt":"{until}-01-01T00:00:00Z"}}"#);
        home.save(".aws/sso/cache/a9993e364706816aba3e25717850c26c9cd0d89d.json", &token);
    };
    log_in("2100");
    let storage = home.open("sso").unwrap();
    let requests = home.list(&storage).await;
    assert_has(&requests[0], &["role_name=Loader", "login-token"]);
    assert_has(&requests[1], &["=SSOKEY/", "sso-session"]);
    assert_eq!(home.list(&storage).await.len(), 1);

    let echoed = storage.list(&key("denied")).await.unwrap_err();
    assert_has(echoed.message(), &["x-amz-security-token: ***"]);
    log_in("2020");
    let error = home.open("sso").unwrap().list(&key("")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Auth);
    assert_has(error.message(), &["\"sso\"", "aws sso login"]);
}

#[tokio::test]
async fn a_role_is_assumed_with_the_keys_of_its_source() {
    let home = Home::with_config(
        "[profile role]\nrole_arn = arn:aws:iam::111122223333:role/loader\nsource_profile = base\nregion = eu-west-1\n\
         [profile base]\naws_access_key_id = BASE\naws_secret_access_key = secret\n",
    );
    let requests = home.list(&home.open("role").unwrap()).await;
    assert_has(&requests[0], &["Action=AssumeRole", "=BASE/", "/eu-west-1/sts/"]);
    assert_has(&requests[1], &["=ASIAROLEKEY0000000/", "role-session"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_process_is_asked_again_once_its_credentials_expire() {
    let home = Home::with_config("[profile tool]\ncredential_process = cat $HOME/keys.json\n");
    let storage = home.open("tool").unwrap();
    for (id, until, used) in [("OLD", 2020, "=OLD/"), ("NEW", 2100, "=NEW/"), ("LATER", 2100, "=NEW/")] {
        let keys = format!(r#""AccessKeyId":"{id}","SecretAccessKey":"secret","Expiration":"{until}-01-01T00:00:00Z""#);
        home.save("keys.json", &format!(r#"{{"Version":1,{keys}}}"#));
        assert_has(&home.list(&storage).await[0], &[used]);
    }
    home.save("keys.json", "hunter2");
    let error = home.open("tool").unwrap().list(&key("")).await.unwrap_err();
    assert!(error.message().contains("credential_process failed") && !error.message().contains("hunter2"), "{error}");
}

#[test]
fn a_profile_that_is_missing_or_needs_the_machines_role_is_refused_at_once() {
    let home = Home::with_config("[profile ec2]\nrole_arn = arn\ncredential_source = Ec2InstanceMetadata\n");
    assert_has(home.open("slip").unwrap_err().message(), &["\"slip\" does not exist"]);
    assert_has(home.open("ec2").unwrap_err().message(), &["LAKEQL_INSTANCE_CREDENTIALS=true"]);
    assert_has(Storage::open("s3://lake", &home.options(&[])).unwrap_err().message(), &["or AWS_PROFILE"]);
}
