//! Reading `duta.toml`, and what is said when it is wrong.

use super::publishing::DOCUMENT;
use crate::call::shell::Shell;

const ECHO: &str = "[[agents.a.sources]]\necho = true\n";
const API: &str = "[[agents.a.sources]]\nopenapi = 'api.yaml'\n";

#[tokio::test]
async fn a_wrong_file_gets_the_line_the_cause_and_the_fix() {
    let cases = [
        (format!("listn = '127.0.0.1:1'\n{ECHO}"), 1, "did you mean `listen`?"),
        (format!("{ECHO}[auth]\npubic = true"), 4, "did you mean `public`?"),
        (format!("{ECHO}listen = '127.0.0.1:1'"), 3, "it goes above the first table"),
        (format!("{ECHO}[auth]\nmax_body = 1"), 4, "it goes under [limits]"),
        (format!("{ECHO}[auth]\nsha256 = 'hunter2'"), 4, "it goes under [[auth.api_keys]]"),
        (format!("{ECHO}duta_hunter2\n[[auth.api_keys]]"), 3, "this is an API key"),
        (
            "[[agents.desk.sources]]\necho = true\n[agents.dsek.skills.echo]".to_owned(),
            3,
            "`desk`?",
        ),
        (format!("{ECHO}[limits]\nzzz = 1"), 4, "the keys here are per_ip"),
        (format!("{ECHO}[limits]\nmax_body = 'lots'"), 4, "like \"10 MiB\""),
        (format!("{ECHO}[limits]\nturn_timeout = 0"), 4, "above zero"),
        (format!("{ECHO}[limits]\nper_ip = ['120']"), 4, "\"120/min\""),
        (format!("listen = '9000'\n{ECHO}"), 1, "like \"127.0.0.1:9000\""),
        (format!("versions = ['2.0']\n{ECHO}"), 1, "use 1.0, 1.1 or 0.3"),
        (format!("root = 'aa'\n{ECHO}"), 1, "did you mean \"a\"?"),
        (format!("{ECHO}skill = 'unclosed"), 3, "expected `'`"),
        (format!("{ECHO}skill = '${{UNSET}}'"), 3, "UNSET is unset or empty"),
        (format!("{ECHO}skill = '${{EMPTY}}'"), 3, "EMPTY is unset or empty"),
        (format!("{ECHO}openapi = 'api.yaml'"), 1, "exactly one of"),
        (format!("{ECHO}allow_writes = true"), 1, "`allow_writes` does not apply"),
        (format!("[agents.a]\nlisting = 'short'\n{ECHO}"), 2, "compact"),
        (
            "[agents.a]\nlisting = 'compact'\nsources = [{ upstream = 'desk' }]".to_owned(),
            2,
            "cannot search an upstream's skills",
        ),
        (format!("{ECHO}{ECHO}"), 3, "tell them apart with `skill`"),
        ("[[agents.tasks.sources]]\necho = true".to_owned(), 1, "server's own routes"),
        ("[agents.a]".to_owned(), 1, "add [[agents.a.sources]]"),
        ("[[agents.a.sources]]\nexec = ['no-such-program']".to_owned(), 1, "no executable file"),
        (format!("{API}read_only = true"), 1, "cannot be said of a whole API"),
        (format!("{API}[agents.a.skills.qoute]"), 3, "did you mean `quote`?"),
        (format!("{API}[agents.a.skills.broken]"), 3, "#/nowhere"),
        (format!("{API}[agents.a.skills.item]\npublic = true\nscopes = ['m']"), 3, "remove one"),
        (
            format!("{API}[agents.a.skills.quote]\ncontinue_url = 'https://a.example/{{cup}}'"),
            4,
            "did you mean `cups`?",
        ),
        (
            format!("{API}[agents.a.skills.quote]\nexample = {{ cups = 'many' }}"),
            4,
            "`cups` is wrong",
        ),
        (format!("{ECHO}[[auth.api_keys]]\ncaller = 'a'"), 4, "exactly one of `key` and `sha256`"),
        (format!("{ECHO}[[auth.api_keys]]\ncaller = 'a'\nsha256 = 'hunter2'"), 5, "64 hex digits"),
        (format!("{ECHO}[[auth.api_keys]]\ncaller = 'a'\nkye = 'hunter2'"), 5, "unknown key `kye`"),
        (format!("{API}headers = 'Authorization: hunter2'"), 3, "must be a table"),
        (format!("{ECHO}[auth]\napi_keys = ['hunter2']"), 4, "must be a table"),
        (format!("{API}base_url = 'api.example.com'"), 3, "a whole URL"),
        (format!("{API}headers = {{ 'X Y' = 'hunter2' }}"), 3, "HTTP does not allow"),
        (format!("{API}oauth = {{ clientid = 'a', client_secret = 'hunter2' }}"), 3, "`clientid`"),
        (format!("{API}[agents.a.sources.oauth]\nclientsecret = 'hunter2'"), 4, "clientsecret = …"),
        (format!("{API}[agents.a.sources.oauth]\nclient_secret = 'hunter2"), 4, "expected `'`"),
        (format!("{API}[agents.a.sources.oauth]\nclient_secret: 'hunter2=a'"), 4, "4 | …"),
        (format!("{API}header = {{ Authorization = 'hunter2' }}"), 3, "did you mean `headers`?"),
        (
            format!("{ECHO}[[auth.issuers]]\nurl = 'https://a:hunter2@b'\naudience = 'a'"),
            4,
            "`url`",
        ),
        (format!("{ECHO}[[auth.issuers]]\nurl = 'https://a'\naudience = ''"), 5, "`audience`"),
    ];
    let shell = Shell::new().with("EMPTY", "");
    shell.write("work/api.yaml", DOCUMENT);
    for (config, line, cause) in cases {
        shell.write("work/duta.toml", &config);
        let ran = shell.run("serve --dry-run").await;
        assert_eq!((ran.code, &*ran.stdout), (1, ""), "{config}");
        assert!(
            ran.stderr.contains(&format!("duta.toml, line {line}: ")) && ran.stderr.contains(cause),
            "{config}\n{}",
            ran.stderr
        );
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn a_file_with_a_byte_order_mark_and_crlf_reads_like_a_clean_one() {
    let shell = Shell::new();
    let config =
        format!("[agents.a]\nname = 'Kedai Kopi 咖啡'\ndescription = '''\nOne.\nTwo.'''\n{API}");
    let mut cards = Vec::new();
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        shell.write("work/duta.toml", save(&config));
        shell.write("work/api.yaml", save(DOCUMENT));
        cards.push(shell.text("serve --dry-run").await);
    }
    assert_eq!(cards[0], cards[1]);
    assert!(cards[0].contains("Kedai Kopi 咖啡"));

    let marked = format!("\u{feff}{config}");
    shell.write("work/duta.toml", Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(shell.text("serve --dry-run").await, cards[0]);

    shell.write("work/duta.toml", b"# caf\xe9");
    assert!(shell.run("serve --dry-run").await.stderr.contains("saved as UTF-8"));
}

#[tokio::test]
async fn a_short_key_and_an_issuer_in_plain_http_get_a_warning() {
    let shell = Shell::new();
    for (key, url, warnings) in
        [("abc", "http://login.example", 2), ("sixteen-letters!", "http://localhost:1", 0)]
    {
        let auth = format!(
            "auth.api_keys = [{{ caller = 'a', key = '{key}' }}]\n\
             auth.issuers = [{{ url = '{url}', audience = 'a' }}]\n"
        );
        shell.write("work/duta.toml", auth + ECHO);
        let ran = shell.run("serve --dry-run").await;
        assert_eq!((ran.code, ran.stderr.matches("warning:").count()), (0, warnings), "{ran:?}");
    }
}

#[tokio::test]
async fn the_file_may_be_named_with_a_flag_as_for_the_operator_s_commands() {
    let shell = Shell::new();
    shell.write("work/other.toml", "agents.a = { name = 'Other', sources = [{ echo = true }] }");
    assert!(shell.text("serve --config other.toml --dry-run").await.contains("Other"));
}
