//! An ordered list of 5-tuple rules.

use std::sync::Arc;

use super::classifier::{Classifier, NO_VALUE};
use super::key::{IPV4_KEY, KEY};
use super::offsets::list;
use super::rule::Hidden;
use super::rule_answers::RuleAnswers;
use super::words::{Entries, Shared};
use super::{FlowKey, FlowKeys, Rule, Words, grouping};
use crate::net::text::{at_line, lines};
use crate::{Batch, Error, Result};

/// Finds the first rule that a key matches.
///
/// A clone is another handle of the same list: give one to each thread. Any of them may change it
/// while the others look up, and a look-up sees all of a change or none.
#[derive(Debug)]
pub struct RuleList {
    shared: Shared<Vec<Rule>, Compiled>,
    answers: RuleAnswers,
    /// How many look-ups this handle has made since the last batch began.
    uses: usize,
}

impl Entries for Vec<Rule> {
    const KIND: &str = "rules";

    fn count(&self) -> usize {
        self.len()
    }
}

#[derive(Clone, Debug)]
struct Compiled {
    words: Words,
    classifiers: Arc<Classifiers>,
}

/// Of each pair, the first is for keys with ports and the second for those without.
#[derive(Debug)]
struct Classifiers {
    ipv4: [Classifier<IPV4_KEY>; 2],
    ipv6: [Classifier<KEY>; 2],
}

impl RuleList {
    /// The most rules in a list.
    pub const MAX_LEN: usize = 1_000_000;

    /// An empty list.
    pub fn new() -> Self {
        Self::of(Shared::new(Vec::new(), compile(&[]).expect("an empty list is small")))
    }

    fn of(shared: Shared<Vec<Rule>, Compiled>) -> Self {
        Self { shared, answers: RuleAnswers::default(), uses: 0 }
    }

    /// The value of the first rule that `key` matches. A later fragment matches no rule on ports.
    /// A packet that hides its ports or its protocol gets 0 from any rule but `allow` that it might
    /// match, so that no fragment evades a rule.
    #[inline(always)]
    pub fn get(&mut self, key: &FlowKey) -> Option<u32> {
        self.follow();
        let (classifiers, [kind, ports, src, dst]) =
            (&*self.shared.last_used().classifiers, key.first_words());
        let value = if kind >> 8 != 4 {
            classifiers.find_other(*key)
        } else if let Some(value) =
            classifiers.ipv4[0].find_if_short([kind & 0xff, ports, src, dst])
        {
            value
        } else {
            self.uses += 1;
            let ahead = self.answers.take([kind, ports, src, dst]);
            ahead.unwrap_or_else(|| classifiers.find_ipv4(kind as u8, ports, src, dst))
        };
        (value != NO_VALUE).then_some(value)
    }

    /// Looks up the packets of `batch` together, which for a long list is much faster than in turn.
    /// [`get`](Self::get) then has their answers at hand. It does nothing while the function asks
    /// about few of its packets.
    #[inline]
    pub fn prefetch(&mut self, batch: &Batch) {
        if std::mem::take(&mut self.uses) > batch.len() / 4 && self.is_long() {
            self.look_ahead(batch);
        }
    }

    /// Whether looking ahead is faster.
    #[inline]
    #[doc(hidden)]
    pub fn is_long(&self) -> bool {
        !self.shared.last_used().classifiers.ipv4[0].hash_groups.is_empty()
    }

    /// Looks up to a batch of `items` up ahead.
    #[inline]
    #[doc(hidden)]
    pub fn look_ahead(&mut self, items: impl FlowKeys) {
        self.follow();
        self.answers.fill(&self.shared.last_used().classifiers.ipv4[0], items);
    }

    /// Moves this handle on to the current rules.
    #[inline(always)]
    fn follow(&mut self) {
        #[cold]
        fn refresh(list: &mut RuleList) {
            list.shared.refresh();
            list.answers.clear();
        }
        if self.shared.last_used().words.is_retired() {
            refresh(self);
        }
    }

    /// Replaces all rules in one step.
    pub fn replace(&self, rules: impl IntoIterator<Item = Rule>) -> Result<()> {
        let new: Vec<_> = rules.into_iter().collect();
        let compiled = compile(&new)?;
        let mut rules = self.shared.source();
        self.shared.replace(compiled);
        *rules = new;
        Ok(())
    }

    /// Replaces all rules with those of `text`, one a line.
    pub fn load(&self, text: &str) -> Result<()> {
        let parsed = lines(text)?.map(|(line, text)| text.parse().map_err(at_line(line)));
        self.replace(parsed.collect::<Result<Vec<_>>>()?)
    }

    /// All rules, in order.
    pub fn rules(&self) -> Vec<Rule> {
        self.shared.source().clone()
    }

    /// The list's own words, and those of this handle's answers. These hold until the first
    /// [are retired](Words::is_retired).
    #[doc(hidden)]
    pub fn words(&mut self) -> [Words; 2] {
        self.follow();
        [self.shared.last_used().words.clone(), self.answers.words().clone()]
    }
}

impl Clone for RuleList {
    fn clone(&self) -> Self {
        Self::of(self.shared.clone())
    }
}

impl Default for RuleList {
    fn default() -> Self {
        Self::new()
    }
}

impl AsRef<Words> for Compiled {
    fn as_ref(&self) -> &Words {
        &self.words
    }
}

impl Classifiers {
    /// It is apart, so that the caller keeps its registers.
    #[inline(never)]
    fn find_ipv4(&self, proto: u8, ports: u32, src: u32, dst: u32) -> u32 {
        self.ipv4[0].find([proto.into(), ports, src, dst])
    }

    #[inline(never)]
    fn find_other(&self, mut key: FlowKey) -> u32 {
        let (is_ipv6, lacks_ports) = (key.is_ipv6(), !key.names_flow());
        if lacks_ports {
            key.0[1] = match key.0[0] {
                flags if flags & FlowKey::HIDES_PROTO != 0 => Hidden::Protocol,
                flags if flags & FlowKey::HIDES_PORTS != 0 => Hidden::Ports,
                _ => Hidden::Nothing,
            } as u32;
        }
        key.0[0] = key.proto().into();
        match is_ipv6 {
            true => self.ipv6[usize::from(lacks_ports)].find(key.0),
            false => self.ipv4[usize::from(lacks_ports)].find(key.first_words()),
        }
    }
}

fn compile(rules: &[Rule]) -> Result<Compiled> {
    if rules.len() > RuleList::MAX_LEN {
        let message =
            format!("a list has {} rules at most, not {}", RuleList::MAX_LEN, rules.len());
        return Err(Error::invalid(message).fix("keep rules on one address in a route table"));
    }
    let words = Words::zeroed(list::SIZE)?;
    words.set(list::LEN, rules.len() as u32);
    let classifiers = Classifiers { ipv4: compile_version(rules), ipv6: compile_version(rules) };
    Ok(Compiled { words, classifiers: Arc::new(classifiers) })
}

fn compile_version<const W: usize>(rules: &[Rule]) -> [Classifier<W>; 2] {
    let own = || rules.iter().filter(|rule| rule.is_for(W == KEY));
    let without_ports = own().flat_map(Rule::patterns_without_ports);
    [grouping::compile(own().map(Rule::pattern)), grouping::compile(without_ports)]
}
