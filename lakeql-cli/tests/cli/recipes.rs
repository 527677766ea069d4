//! Every recipe of the manual, run by a shell as it is written.

use std::path::Path;
use std::process::Command;

use lakeql_fabric_mock::{Reply, Server, TOKEN, numbered_rows};

use crate::bucket::Folder;
use crate::harness::{Workspace, run};

const RECIPES: &str = include_str!("../../../docs/recipes.md");
const TABLES: [&str; 7] = ["orders", "prices", "accounts", "customers", "products", "invoices", "events"];

struct Kitchen {
    space: Workspace,
    /// The headings of the recipes that have not been run.
    untried: Vec<&'static str>,
    version: String,
}

impl Kitchen {
    fn cook(&mut self, heading: &str) {
        let section = RECIPES.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let script = section.split_once("```sh\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
        let (lakeql, mut shell) = (self.space.command(""), Command::new("/bin/sh"));
        shell.args(["-ec", script]).env_clear().current_dir(self.space.path(""));
        shell.envs(lakeql.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", Path::new(lakeql.get_program()).parent().unwrap());
        shell.envs([("AZURE_ACCESS_TOKEN", TOKEN), ("VERSION", &self.version)]);
        run(shell.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped())).ended_with(0);
        self.untried.retain(|untried| !untried.starts_with(heading));
    }

    fn save(&self, name: &str, lines: &str) {
        std::fs::create_dir_all(self.space.path(name).parent().unwrap()).unwrap();
        self.space.save(name, &(lines.replace(" / ", "\n") + "\n"));
    }

    #[track_caller]
    fn holds(&self, query: &str, rows: &[&str]) {
        assert_eq!(self.space.rows(&format!("SELECT {query}")), rows);
    }
}

/// The manual's configuration, with the test servers' addresses.
fn configured(fabric: &Server) -> Workspace {
    let variable = |name| std::env::var(name).unwrap();
    let space = Workspace::trino("iceberg_rest").with_source("lake");
    let manual = RECIPES.split_once("```toml\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let settings = manual
        .replace("trino://etl@trino.example.com/iceberg", &(variable("LAKEQL_TEST_TRINO") + "/iceberg_rest"))
        .replace("https://catalog.example.com", &variable("LAKEQL_TEST_ICEBERG"))
        .replace("example.datawarehouse.fabric.microsoft.com", &format!("127.0.0.1:{}", fabric.port()));
    assert!(!settings.contains("example"), "{settings}");
    space.save("lakeql.toml", &format!("{settings}server_certificate = {:?}\n", fabric.certificate().path()));
    space
}

#[test]
#[ignore = "needs scripts/servers"]
fn every_recipe_does_its_job_on_two_nights() {
    let fabric = Server::start(|sql| match sql.split_once(" WHERE ").map(|(_, filter)| filter) {
        None => numbered_rows(1..3, 1),
        Some("1 = 0") => numbered_rows(0..0, 1),
        Some(filter) if filter.starts_with("[id] >= 2") => numbered_rows(2..4, 1),
        Some(other) => Reply::error(102, other),
    });
    let mut kitchen =
        Kitchen { space: configured(&fabric), untried: RECIPES.split("\n## ").skip(1).collect(), version: "".into() };
    let sql = |kitchen: &Kitchen, sql: &str| drop(kitchen.space.ok(&format!("sql `{sql}`")));
    // The recipes' names are fixed, and servers may be used twice.
    let (landing, existing) =
        (Folder::at_url("s3://lake/landing/orders".into()), kitchen.space.run("list shop --format csv").stdout);
    landing.clear();
    for table in TABLES.iter().filter(|table| existing.contains(&format!("shop.{table},"))) {
        kitchen.space.ok(&format!("drop shop.{table}"));
    }

    landing.put("b.csv", b"id,card_number\n1,4111\n".to_vec());
    kitchen.cook("A landing bucket");
    let history = kitchen.space.ok("history shop.orders --format csv");
    kitchen.version = history.lines().last().unwrap().split(',').next().unwrap().into();
    landing.put("a.csv", b"id,card_number\n2,4222\n".to_vec());
    (0..2).for_each(|_| kitchen.cook("A landing bucket"));
    let orders = ["1,s3://lake/landing/orders/b.csv", "2,s3://lake/landing/orders/a.csv"];
    kitchen.holds("* FROM shop.orders ORDER BY id", &orders);
    kitchen.cook("Undoing a load");
    kitchen.holds("* FROM shop.orders", &orders[..1]);
    kitchen.cook("A landing bucket");
    kitchen.holds("* FROM shop.orders ORDER BY id", &orders);

    std::fs::write(kitchen.space.path("prices.xlsx"), include_bytes!("prices.xlsx")).unwrap();
    (0..2).for_each(|_| kitchen.cook("A vendor's workbook"));
    kitchen.holds(
        "sku, price, year(since), vendor FROM shop.prices ORDER BY 1",
        &["007,19.5,2026,north", "120,4.25,2027,north"],
    );

    kitchen.save("changes/1.csv", "id,name,op,lsn / 1,a,c,1 / 2,b,c,2 / 3,c,c,3 / 3,,d,4");
    kitchen.cook("A change feed");
    kitchen.save("changes/2.csv", "id,name,op,lsn / 1,late,u,7 / 1,early,u,5 / 2,,d,6");
    kitchen.cook("A change feed");
    kitchen.holds("* FROM shop.accounts", &["1,late,7"]);

    for rows in ["(1, 'a'), (2, 'b')", "(2, 'x'), (3, 'c')"] {
        sql(&kitchen, "DROP TABLE IF EXISTS postgres.public.customers");
        sql(&kitchen, &format!("CREATE TABLE postgres.public.customers AS SELECT * FROM (VALUES {rows}) t (id, name)"));
        kitchen.cook("A PostgreSQL table");
    }
    kitchen.holds("* FROM shop.customers ORDER BY id", &["2,x", "3,c"]);

    for rows in ["sku,name / a,old / b, / c,gone", "sku,name / a,new / b,"] {
        kitchen.save("products.csv", rows);
        kitchen.cook("A dimension");
    }
    let versions = ["a,old,false", "a,new,true", "b,,true", "c,gone,false"];
    kitchen.holds("sku, name, _valid_to IS NULL FROM shop.products ORDER BY sku, _valid_from", &versions);

    (0..2).for_each(|_| kitchen.cook("Fabric to Iceberg"));
    kitchen.holds("id FROM shop.invoices ORDER BY id", &["1", "2", "3"]);

    kitchen.save("archive/day=2026-12-01/a.csv", "n / 1");
    kitchen.save("archive/day=2026-12-02/a.csv", "n / 2");
    kitchen.cook("A backfill");
    std::fs::remove_dir_all(kitchen.space.path("archive/day=2026-12-01")).unwrap();
    kitchen.save("archive/day=2026-12-02/a.csv", "n / 3");
    kitchen.cook("A backfill");
    kitchen.holds("day, n FROM shop.events ORDER BY day", &["2026-12-01,1", "2026-12-02,3"]);

    assert_eq!(kitchen.untried, [""; 0]);
}
