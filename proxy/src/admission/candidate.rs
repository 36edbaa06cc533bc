//! The one loop that every request, message and tunnel goes through.

use std::sync::Arc;

use futures_util::FutureExt;
use hb_policy::{Cleared, Permit, Question, Verdict};
use hyper::HeaderMap;

use super::approval::{Asker, Payload};
use super::clearance::{Authorized, Authorizer};
use super::policy_watch::{Judgement, PolicyWatch};
use super::receipt::Receipt;
use crate::hold::{Attributed, ExpectedRequest, Reuse, Subject, inspect_body};
use crate::refusal::Refusal;
use crate::tenant::Settings;

/// Something that a client wants to send, until it is authorized or refused.
pub(super) struct Candidate {
    pub(super) watch: Arc<PolicyWatch>,
    pub(super) receipt: Receipt,
    pub(super) headers: HeaderMap,
    pub(super) body: Payload,
    /// What the attributor has said of it. A message comes with that, and a request asks once.
    pub(super) attributed: Option<Attributed>,
    /// Its place in an approved batch of Git LFS, if that is what let it pass.
    pub(super) lfs_step: Option<Box<ExpectedRequest>>,
    is_capacity_checked: bool,
    is_body_inspected: bool,
    authorizer: Authorizer,
}

/// What a candidate still needs, once its site and addresses are permitted.
enum Need {
    HoldCapacity,
    BodyInspection,
    Attribution,
    Approval,
    Nothing,
}

/// Whether a step had to wait, in which case the policy may have changed.
#[derive(PartialEq, Eq)]
enum Waited {
    Yes,
    No,
}

impl Candidate {
    pub(super) fn new(
        watch: Arc<PolicyWatch>,
        receipt: Receipt,
        headers: HeaderMap,
        body: Payload,
    ) -> Self {
        Self {
            watch,
            receipt,
            headers,
            body,
            is_capacity_checked: false,
            is_body_inspected: false,
            attributed: None,
            lfs_step: None,
            authorizer: Authorizer::Policy,
        }
    }

    /// Waits until the candidate may be sent, then has `prepare` build what is to be sent. A refusal is logged and
    /// reported before it is returned.
    pub(super) async fn authorize<C>(
        mut self,
        prepare: impl FnOnce(&mut Self, &Settings) -> Result<C, Refusal>,
    ) -> Result<Authorized<C>, Refusal> {
        let prepared = self
            .meet_needs()
            .await
            .and_then(|(settings, permit)| Ok((prepare(&mut self, &settings)?, settings, permit)));
        let Self { watch, receipt, authorizer, .. } = self;
        match prepared {
            Ok((content, settings, permit)) => {
                Ok(Authorized::new(content, permit, settings, authorizer, watch, receipt))
            }
            Err(refusal) => Err(receipt.fail(refusal)),
        }
    }

    pub(super) fn authorizer(&self) -> Authorizer {
        self.authorizer
    }

    async fn meet_needs(&mut self) -> Result<(Arc<Settings>, Permit), Refusal> {
        // Any wait may outlast a reload of the policy, so each is followed by a new judgement.
        loop {
            let settings = self.watch.tenant().settings.current();
            let (cleared, permit) = match self.watch.judge(&settings)? {
                Judgement::NeedsSiteApproval(question) if self.watch.is_http_request() => {
                    self.receipt.decision.verdict = Verdict::Ask.code().into();
                    Box::pin(self.work_towards_site_approval(question, &settings)).await?;
                    continue;
                }
                Judgement::NeedsSiteApproval(_) => return Err(self.watch.site_revoked()),
                Judgement::NeedsAddresses(cleared) => {
                    self.receipt.set_verdict(&cleared);
                    if self.resolve(&cleared, &settings).await? == Waited::Yes {
                        continue;
                    }
                    let permit = self.watch.permit(&settings, &cleared)?;
                    (cleared, permit)
                }
                Judgement::Permitted(cleared, permit) => {
                    self.receipt.set_verdict(&cleared);
                    (cleared, permit)
                }
            };
            match self.next_need(&cleared) {
                Need::HoldCapacity => {
                    self.asker(&settings).check_capacity(&cleared)?;
                    self.is_capacity_checked = true;
                }
                Need::BodyInspection => Box::pin(self.inspect_body(&settings)).await?,
                Need::Attribution => {
                    Box::pin(self.asker(&settings).attribute(cleared.may_recall())).await?;
                }
                Need::Approval => {
                    Box::pin(self.asker(&settings).approve_write(&cleared)).await?;
                    self.authorizer = Authorizer::User;
                }
                Need::Nothing => return Ok((settings, permit)),
            }
        }
    }

    /// Takes one step. A write is attributed first, so that nobody is asked about a site for a write that is withheld.
    async fn work_towards_site_approval(
        &mut self,
        question: Question,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let site = Subject::site(question.subject());
        let reuse = Reuse::allowed_if(question.may_recall());
        let is_answered = || self.watch.tenant().answers.recall([&site], reuse).is_some();
        if !question.must_hold() || !self.lacks_attribution() || is_answered() {
            self.asker(settings).approve_site(question).await?;
            Arc::make_mut(&mut self.watch).is_site_approved = true;
            Ok(())
        } else if self.is_body_inspected {
            self.asker(settings).attribute(question.may_recall()).await
        } else {
            self.inspect_body(settings).await
        }
    }

    fn lacks_attribution(&self) -> bool {
        self.attributed.is_none() && self.watch.tenant().attributor.is_present()
    }

    fn next_need(&self, cleared: &Cleared) -> Need {
        let lacks_approval = cleared.must_hold() && self.authorizer != Authorizer::User;
        if self.watch.is_http_request() {
            // A rule that wants the body may yet let the request pass without a hold.
            if lacks_approval && !cleared.wants_body() && !self.is_capacity_checked {
                return Need::HoldCapacity;
            }
            if (lacks_approval || cleared.wants_body()) && !self.is_body_inspected {
                return Need::BodyInspection;
            }
            if lacks_approval && self.lacks_attribution() {
                return Need::Attribution;
            }
        }
        if lacks_approval { Need::Approval } else { Need::Nothing }
    }

    async fn resolve(&mut self, cleared: &Cleared, settings: &Settings) -> Result<Waited, Refusal> {
        let (addresses, waited) = {
            let resolver = &self.watch.gate.shared.resolver;
            let mut lookup = std::pin::pin!(async {
                let _turn = self.watch.tenant().budget.lookups.acquire().await;
                match settings.policy.parent().is_some_and(|parent| parent.resolves(cleared.site()))
                {
                    true => Ok(Box::pin(resolver.resolve_if_possible(cleared)).await),
                    false => resolver.resolve(cleared).await,
                }
            });
            match lookup.as_mut().now_or_never() {
                Some(addresses) => (addresses?, Waited::No),
                None => (lookup.await?, Waited::Yes),
            }
        };
        self.receipt.set_addresses(&addresses);
        let watch = Arc::make_mut(&mut self.watch);
        watch.is_left_to_parent = addresses.is_empty();
        watch.addresses = addresses;
        Ok(waited)
    }

    /// Buffers the body and shows it to the policy engine, so that the next judgement takes it into account.
    async fn inspect_body(&mut self, settings: &Settings) -> Result<(), Refusal> {
        let body = self.asker(settings).buffer_body().await?;
        let inspected = inspect_body(self.watch.request.clone(), &self.headers, body).await;
        Arc::make_mut(&mut self.watch).request = inspected.ok_or_else(Refusal::stopping)?;
        self.is_body_inspected = true;
        Ok(())
    }

    fn asker<'a>(&'a mut self, settings: &'a Settings) -> Asker<'a> {
        let Self { watch, receipt, headers, body, attributed, lfs_step, .. } = self;
        Asker { watch, receipt, headers, body, attributed, lfs_step, settings }
    }
}
