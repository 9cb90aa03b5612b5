//! `payonce try-provider`: the real saga and connector against a provider's test mode, with the
//! order kept in memory.

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;
use payonce_core::driver::{Action, Commit, Driver, Event, Refusal};
use payonce_core::{
    Amount, Attempt, Caller, CaptureMode, Checkout, Currency, Effect, Env, IdempotencyKey, Input,
    KeyDigest, Metadata, Note, Operation, Order, OrderId, Outcome, PaymentStatus, Plan, Process,
    ProviderCall, ProviderCapabilities, RefundId, RefundRequest, Rejection, RetryPolicy, Route,
    Setup, StatedTerms, Terms, Ticket, Token,
};
use payonce_platform::clock::{self, now};
use payonce_platform::config::{ProviderKind, Secrets};
use serde_json::json;
use uuid::Uuid;

use crate::cli::ConfigFile;
use crate::providers::{Listed, Provider, TransactionQuery, connect_all, stripe, toss};

const POLICY: RetryPolicy = RetryPolicy {
    first_delay: Duration::from_millis(500),
    max_delay: Duration::from_secs(4),
    review_after: Duration::MAX,
};
/// Stripe's test card whose every payment is disputed.
const DISPUTED_CARD: &str = "pm_card_createDispute";
/// For one step to reach its expected status.
const STEP_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
#[group(id = "trial_args")]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// A stripe or toss provider in that file, with a test key
    #[arg(long)]
    provider: String,
    /// A Stripe payment method [default: pm_card_visa], or with --customer a Toss billing key.
    /// Without it, Toss's window is used
    #[arg(long)]
    token: Option<String>,
    /// Pay off-session, as this Stripe customer or Toss customerKey
    #[arg(long, requires = "token")]
    customer: Option<String>,
    /// In minor units; it is refunded in three parts
    #[arg(long, default_value_t = 20_000)]
    amount: i64,
    #[arg(long, default_value = "KRW")]
    currency: String,
}

/// Exits 1 if the provider did not behave as the connector expects.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, name) = (args.config.load()?, &args.provider);
    let settings = config.providers.get(name).with_context(|| format!("no [providers.{name}]"))?;
    let api_key = settings.secret.as_ref().map_or("", Secrets::current);
    let is_test = match settings.kind {
        ProviderKind::Stripe => stripe::is_test_key(api_key),
        ProviderKind::Toss => toss::is_test_key(api_key),
        ProviderKind::Http => bail!("providers.{name}: expected a stripe or toss provider"),
    };
    ensure!(is_test, "providers.{name}.secret: expected a test key, since this makes payments");
    let terms = Terms {
        amount: Amount::new(args.amount).context("--amount")?,
        currency: Currency::parse(&args.currency).context("--currency")?,
        capture: CaptureMode::Automatic,
        metadata: Metadata::default(),
        description: Some("payonce try-provider".into()),
        customer_id: args.customer.as_deref().map(Into::into),
        off_session: args.customer.is_some(),
    };
    let is_stripe = settings.kind == ProviderKind::Stripe;
    let token = args.token.as_deref().or(is_stripe.then_some("pm_card_visa"));
    let provider = connect_all(&config.providers)?.remove(name).context("no such provider")?;

    if let Err(error) = try_all(&provider, terms, token, is_stripe).await {
        println!("FAILED: {error:#}");
        return Ok(ExitCode::FAILURE);
    }
    println!("{name} works");
    Ok(ExitCode::SUCCESS)
}

async fn try_all(
    provider: &Arc<Provider>,
    terms: Terms,
    token: Option<&str>,
    is_stripe: bool,
) -> anyhow::Result<()> {
    use PaymentStatus::{Authorized, Captured, Refunded, Voided};

    let half = Amount::new(terms.amount.get() / 2).ok();
    let mut trial = Trial::pay(provider, terms.clone(), token, Captured).await?;
    let payment = trial.attempt()?.id;
    trial.step("look it up", Input::Prompt { payment }, Captured).await?;
    let refund = |amount| {
        let (reason, metadata) = (None, Metadata::default());
        anyhow::Ok(Input::Refund(RefundRequest {
            payment,
            key: new_key()?,
            amount,
            reason,
            metadata,
        }))
    };
    trial.step("refund half", refund(half)?, Captured).await?;
    let (id, amount) = (RefundId(Uuid::now_v7()), Amount::new(terms.amount.get() / 4)?);
    let left = trial.attempt()?.tender.balance_at_provider() - amount.get();
    trial.act_outside(Operation::Refund { id, amount }).await?;
    trial.watch("book a refund made outside", |it| it.tender.balance_at_provider() == left).await?;
    trial.step("refund the rest", refund(None)?, Refunded).await?;
    trial.step("look up its refunds", Input::Prompt { payment }, Refunded).await?;

    if is_stripe {
        let manual = Terms { capture: CaptureMode::Manual, ..terms.clone() };
        let mut trial = Trial::pay(provider, manual.clone(), token, Authorized).await?;
        let capture =
            Input::Capture { payment: trial.attempt()?.id, key: new_key()?, amount: half };
        trial.step("capture half", capture, Captured).await?;
        let mut trial = Trial::pay(provider, manual.clone(), token, Authorized).await?;
        trial.act_outside(Operation::Capture { amount }).await?;
        let is_booked = |it: &Attempt| it.tender.captured() == amount.get();
        trial.watch("book a capture made outside", is_booked).await?;
        let mut trial = Trial::pay(provider, manual, token, Authorized).await?;
        let void = Input::Void { payment: trial.attempt()?.id, caller: Caller::Merchant };
        trial.step("void", void, Voided).await?;

        let terms = Terms { customer_id: None, off_session: false, ..terms };
        let mut trial = Trial::pay(provider, terms, Some(DISPUTED_CARD), Captured).await?;
        trial.watch("book a dispute", |it| it.tender.disputed() > 0).await?;
    }

    let (now, hour) = (clock::timestamp(), SignedDuration::from_hours(1));
    let mut query = TransactionQuery { from: now - hour, to: now + hour, cursor: None };
    let mut listed = Vec::new();
    loop {
        let page = provider.transactions(&query).await;
        let page = page.map_err(|why| anyhow::anyhow!("list transactions: {why}"))?;
        listed.extend(page.items);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            break;
        }
    }
    let unreadable = listed.iter().filter(|it| it.kind == Listed::Unreadable).count();
    ensure!(unreadable == 0, "list transactions: {unreadable} cannot be read");
    println!("ok: list transactions ({} in the last hour)", listed.len());
    Ok(())
}

struct Trial {
    setup: OneProvider,
    driver: Driver<(), Infallible>,
}

struct OneProvider(Arc<Provider>);

impl Trial {
    async fn pay(
        provider: &Arc<Provider>,
        terms: Terms,
        token: Option<&str>,
        expected: PaymentStatus,
    ) -> anyhow::Result<Self> {
        let id = OrderId::parse(&format!("try-{}", Uuid::new_v4()))?;
        let driver = Driver::new(Order::new(id).into(), Duration::ZERO, Instant::now());
        let mut trial = Self { setup: OneProvider(provider.clone()), driver };
        let amount = terms.amount.get();
        trial.submit(Input::SetTerms(terms)).await?;
        let token = match token {
            Some(token) => token.to_owned(),
            None => {
                let id = trial.driver.order().provider_order_id().unwrap_or_default();
                println!("Pay {amount} won in Toss's window with orderId {id}");
                println!("Then paste the paymentKey from the address that it returns to:");
                std::io::stdin().lines().next().context("no paymentKey was given")??
            }
        };
        let checkout = Checkout {
            caller: Caller::Merchant,
            key: new_key()?,
            terms: StatedTerms::default(),
            token: Token::parse(token.trim()).context("the token")?,
            provider: None,
            return_url: None,
        };
        let what = if expected == PaymentStatus::Captured { "pay" } else { "hold" };
        trial.step(what, Input::Checkout(checkout), expected).await?;
        Ok(trial)
    }

    /// Submits `input`, runs the saga until it has no call left to make, and checks the status.
    async fn step(
        &mut self,
        what: &str,
        input: Input,
        expected: PaymentStatus,
    ) -> anyhow::Result<()> {
        let deadline = now() + STEP_TIMEOUT;
        self.submit(input).await.context(what.to_owned())?;
        while let attempt = self.attempt()?
            && (attempt.status(), expected)
                != (PaymentStatus::Authorized, PaymentStatus::Authorized)
            && let Some(due_at) = attempt.due_at.filter(|at| *at < deadline)
        {
            tokio::time::sleep(due_at - now()).await;
            self.submit(Input::Due).await?;
        }
        let attempt = self.attempt()?;
        let refunded = attempt.tender.refunds.iter().map(|refund| refund.amount.get()).sum::<i64>();
        if attempt.status() != expected
            || attempt.tender.refunded() != refunded
            || attempt.trouble().is_some()
        {
            let refund = json!(attempt.tender.refunds.last().map(|refund| refund.view(attempt)));
            let why = [&json!(attempt.failure()), &refund["failure"], &json!(attempt.trouble())]
                .map(|why| if why.is_null() { String::new() } else { format!(" {why}") })
                .concat();
            let (status, refunded) = (<&str>::from(attempt.status()), attempt.tender.refunded());
            bail!("{what}: the payment is {status} with {refunded} refunded.{why}");
        }
        println!("ok: {what} ({})", attempt.tender.pg_payment_id.as_deref().unwrap_or_default());
        Ok(())
    }

    /// Makes a call that the order knows nothing of, as the provider's dashboard would.
    async fn act_outside(&self, operation: Operation) -> anyhow::Result<()> {
        let (attempt, key) = (self.attempt()?.clone(), self.setup.0.connector.key());
        // No order has this version, so its idempotency key is new.
        let ticket = Ticket { version: 0, at: now() };
        let call = ProviderCall { attempt, operation, ticket, idempotency_generation: 0, key };
        match self.setup.0.call(&call, None).await {
            Outcome::Seen(_) => Ok(()),
            other => bail!("{} outside the order: {other:?}", <&str>::from(operation)),
        }
    }

    /// Looks the payment up until it `is_booked`.
    async fn watch(
        &mut self,
        what: &str,
        is_booked: impl Fn(&Attempt) -> bool,
    ) -> anyhow::Result<()> {
        let (deadline, payment) = (now() + STEP_TIMEOUT, self.attempt()?.id);
        loop {
            self.submit(Input::Reconcile { payment }).await?;
            let attempt = self.attempt()?;
            if is_booked(attempt) && attempt.review.is_none() {
                println!("ok: {what}");
                return Ok(());
            }
            let why = attempt.trouble().unwrap_or(Note::new("no look-up shows it"));
            ensure!(now() < deadline, "{what}: {why}");
            tokio::time::sleep(POLICY.first_delay).await;
        }
    }

    /// With one writer, every commit wins and the driver's own copy is the store.
    async fn submit(&mut self, input: Input) -> Result<(), Rejection> {
        let request = Event::Request { input: input.into(), context: (), arrived: Instant::now() };
        self.driver.handle(request, Instant::now());
        loop {
            let env = Env::new(now(), Uuid::now_v7(), &POLICY, &self.setup, Process::default());
            let event = match self.driver.next_action(Instant::now(), &env) {
                Some(Action::Load { .. }) => Event::Loaded(Ok(Order::clone(self.driver.order()))),
                Some(Action::Commit { .. }) => Event::Committed(Ok(Commit::Won)),
                Some(Action::Call(Effect::Provider(call))) => {
                    let outcome = self.setup.0.call(&call, None).await;
                    Event::Result { input: call.result(outcome), context: () }
                }
                Some(Action::Answer((), Err(Refusal::Rejected(why)))) => return Err(why),
                Some(_) => continue,
                None => return Ok(()),
            };
            self.driver.handle(event, Instant::now());
        }
    }

    fn attempt(&self) -> anyhow::Result<&Arc<Attempt>> {
        self.driver.order().attempts.last().context("no payment began")
    }
}

impl Setup for OneProvider {
    fn plan(&self, _: Option<&str>, terms: &Terms, token: &Token) -> Result<Plan<'_>, Rejection> {
        self.0.connector.check(terms, token)?;
        Ok(Plan { route: self.0.route.clone(), steps: &[] })
    }

    fn keys(&self, _: &Route) -> &[KeyDigest] {
        &self.0.keys
    }

    fn capabilities(&self, attempt: &Attempt) -> Result<ProviderCapabilities, Note> {
        Ok(self.0.connector.capabilities(attempt))
    }

    fn check_part(&self, attempt: &Attempt, part: Amount) -> Result<(), Rejection> {
        self.0.connector.check_part(&attempt.terms, part)
    }
}

fn new_key() -> anyhow::Result<IdempotencyKey> {
    Ok(IdempotencyKey::parse(&Uuid::new_v4().to_string())?)
}
