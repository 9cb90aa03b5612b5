//! The upgrade from 0.1.0. All but `frozen` run that release's own binary, which `RELEASED_PAYONCE`
//! names; `.ci/run` builds it.

mod after_chaos;
mod frozen;
mod interrupted;
mod receiver;
mod shopper;
mod stories;

use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Database, Gateway, Process, Sandbox, fill_secrets, payonce};
use receiver::Receiver;

/// What both versions share. It starts no gateway, since today's would migrate the empty database.
struct Site {
    sandbox: Sandbox,
    receiver: Receiver,
    config_file: PathBuf,
    database: Database,
}

impl Site {
    async fn start() -> Self {
        let database = Database::shared().await;
        let (sandbox, receiver) = (Sandbox::with_shop(&database).await, Receiver::start());
        let config = fill_secrets(include_str!("payonce.toml"))
            .replace("{database}", &database.url)
            .replace("{sandbox}", &sandbox.url())
            .replace("{receiver}", &receiver.url());
        let config_file = database.scratch.path().join("payonce.toml");
        std::fs::write(&config_file, config).unwrap();
        Self { sandbox, receiver, config_file, database }
    }

    fn released(&self, arguments: &[&str]) -> Command {
        let program = std::env::var_os("RELEASED_PAYONCE");
        let mut command =
            Command::new(program.expect("RELEASED_PAYONCE must name a build of 0.1.0"));
        command.args(arguments).arg("--config").arg(&self.config_file);
        command
    }

    fn current(&self, arguments: &[&str]) -> Command {
        let mut command = payonce(arguments);
        command.arg("--config").arg(&self.config_file);
        command
    }

    async fn serve(&self, command: &Command) -> Gateway {
        Gateway::of(Process::spawn(command), self.config_file.clone(), Vec::new()).await
    }

    async fn old_gateway(&self) -> Gateway {
        self.serve(&self.released(&["serve"])).await
    }

    async fn new_gateway(&self) -> Gateway {
        self.serve(&self.current(&["serve"])).await
    }

    /// Runs these statements inside V5, once it has made the new tables.
    async fn before_the_copy(&self, statements: &str) {
        let sql = format!(
            "create function before_the_copy() returns event_trigger language plpgsql as $hook$ begin
                if exists (
                    select from pg_event_trigger_ddl_commands()
                    where object_identity = 'public.unreadable_orders' and command_tag = 'CREATE TABLE'
                ) then {statements}; end if;
            end $hook$;
            create event trigger before_the_copy on ddl_command_end execute function before_the_copy()"
        );
        self.database.execute(&sql).await;
    }

    /// Every state was read, and every answer and event is rendered from facts alone.
    async fn assert_wholly_converted(&self) {
        for rows in [
            "unreadable_orders",
            "order_journal where verbatim_events is not null",
            // Every body has this field, and a record has no names.
            r#"payment_attempts where position('"paymentId"' in record) > 0"#,
            r#"refunds where position('"paymentId"' in record) > 0"#,
            "pg_class where relname ~ '^(released|incomplete)_'",
        ] {
            assert_eq!(self.database.count(rows).await, 0, "{rows}");
        }
    }
}
