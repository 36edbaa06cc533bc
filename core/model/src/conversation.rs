//! The messages exchanged with a model. They are kept in memory only.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::call::{ToolCall, ToolOutcome};
use crate::messages::{
    Amount, AssistantBlock, BlockBinding, CacheControl, Cacheable, ContextEdit, ContextManagement,
    ImageSource, MessagesRequest, MessagesResponse, Notes, RequestMessage, ResultBlock, StopReason,
    Thinking, ThinkingDisplay, ToolDefinition, UserBlock,
};

/// Thinking counts too. A reply of much more would have to be streamed.
const MAX_TOKENS: u32 = 20_000;

/// The server clears older screenshots, because each one is paid for in every request.
const SHOWN_IMAGES: usize = 3;

/// Cleared screenshots are still sent. These are within the least of the limits that the API's platforms set.
const MAX_SENT_IMAGES: usize = 100;
const MAX_SENT_IMAGE_BYTES: usize = 16 << 20;
const REMOVED_IMAGE: &str = "[An earlier screenshot, which has been removed.]";

/// This type has no `Debug`, so that page content cannot end up in a log.
pub struct Conversation {
    system: UserBlock,
    tools: Vec<ToolDefinition>,
    messages: Vec<Message>,
    /// Each tool that has been called, and whether it has ever returned an image.
    gives_images: BTreeMap<String, bool>,
}

enum Message {
    User(Vec<UserBlock>),
    Assistant(Vec<Box<RawValue>>),
}

/// One reply of the model.
pub struct ModelTurn {
    /// The text after the last call, or all the text if there is no call.
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop_reason: StopReason,
    /// The category and the explanation of a refusal. Usually empty.
    pub stop_details: String,
    pub cost_usd: f64,
}

impl Conversation {
    pub(crate) fn new(system: &str, tools: Vec<ToolDefinition>, texts: &[&str]) -> Self {
        let opening = Message::User(texts.iter().copied().map(text_block).collect());
        Self {
            system: text_block(system),
            tools,
            messages: vec![opening],
            gives_images: BTreeMap::new(),
        }
    }

    /// Adds the outcome of each call of the last turn.
    pub fn add_outcomes<'a>(
        &mut self,
        outcomes: impl IntoIterator<Item = (&'a ToolCall, ToolOutcome)>,
    ) {
        let results = outcomes.into_iter().map(|(call, outcome)| {
            let result = call.result(outcome);
            *self.gives_images.entry(call.name.clone()).or_default() |=
                images_in(&result).next().is_some();
            result
        });
        let results = results.collect();
        self.messages.push(Message::User(results));
        self.fit_in_a_request();
    }

    pub fn add_text(&mut self, text: &str) {
        self.messages.push(Message::User(vec![text_block(text)]));
    }

    pub(crate) fn request<'a>(&'a self, model: &'a str) -> MessagesRequest<'a> {
        let breakpoints = self.cache_breakpoints();
        let message = |(index, message): (usize, &'a Message)| match message {
            Message::Assistant(blocks) => RequestMessage::Assistant(blocks),
            Message::User(blocks) => {
                let mut blocks: Vec<_> =
                    blocks.iter().map(|block| Cacheable { cache_control: None, block }).collect();
                if let Some(last) = blocks.last_mut().filter(|_| breakpoints.contains(&index)) {
                    last.cache_control = Some(CacheControl::Ephemeral);
                }
                RequestMessage::User(blocks)
            }
        };
        let cache_control = Some(CacheControl::Ephemeral);
        MessagesRequest {
            model,
            max_tokens: MAX_TOKENS,
            system: [Cacheable { cache_control, block: &self.system }],
            thinking: Thinking::Adaptive {
                // `fit_in_a_request` invalidates the signatures of the thinking blocks after its change.
                block_binding: BlockBinding::DropBlock,
                display: (Notes::of(model) == Notes::AsThinking)
                    .then_some(ThinkingDisplay::Updates),
            },
            context_management: self.clearing_of_old_images(),
            tools: &self.tools,
            messages: self.messages.iter().enumerate().map(message).collect(),
        }
    }

    /// Adds the model's reply, and returns what it asks for.
    pub(crate) fn add_response(
        &mut self,
        response: MessagesResponse,
        notes: Notes,
        cost_usd: f64,
    ) -> serde_json::Result<ModelTurn> {
        let parse = |raw: Box<RawValue>| Ok((serde_json::from_str(raw.get())?, raw));
        let mut blocks: Vec<(AssistantBlock, _)> =
            response.content.into_iter().map(parse).collect::<serde_json::Result<_>>()?;
        // The API may send blank text, or thinking at the end of a truncated reply, but refuses to get either back.
        blocks.retain(
            |(block, _)| !matches!(block, AssistantBlock::Text { text } if text.trim().is_empty()),
        );
        while blocks.pop_if(|(block, _)| matches!(block, AssistantBlock::Thinking { .. })).is_some()
        {
        }
        let (blocks, raw_blocks): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        if !raw_blocks.is_empty() {
            self.messages.push(Message::Assistant(raw_blocks));
        }
        let mut texts = Vec::new();
        let mut calls = Vec::new();
        // What follows the last call is the answer, and no thinking is part of that.
        let mut before_calls =
            blocks.iter().rposition(|block| matches!(block, AssistantBlock::ToolUse { .. }));
        before_calls.take_if(|_| notes == Notes::AsText);
        for (index, block) in blocks.into_iter().enumerate() {
            match block {
                AssistantBlock::Thinking { thinking }
                    if Some(index) < before_calls && !thinking.trim().is_empty() =>
                {
                    texts.push(thinking.trim().to_owned());
                }
                AssistantBlock::Text { text } => texts.push(text.trim().to_owned()),
                AssistantBlock::ToolUse { id, name, toolset_name: toolset, input } => {
                    let reason = std::mem::take(&mut texts).join("\n");
                    calls.push(ToolCall { id, name, toolset, input, reason });
                }
                AssistantBlock::Thinking { .. } | AssistantBlock::Unknown => {}
            }
        }
        let details = response
            .stop_details
            .into_iter()
            .flat_map(|details| [details.category, details.explanation]);
        let stop_details = details.flatten().collect::<Vec<_>>().join(": ");
        Ok(ModelTurn {
            text: texts.join("\n"),
            calls,
            stop_reason: response.stop_reason,
            stop_details,
            cost_usd,
        })
    }

    /// The server can clear only whole results. So every tool whose results are only text is excluded.
    fn clearing_of_old_images(&self) -> Option<ContextManagement<'_>> {
        (self.images().count() > SHOWN_IMAGES).then(|| {
            let of_text = self.gives_images.iter().filter(|(_, gives_images)| !**gives_images);
            let exclude_tools = of_text.map(|(name, _)| name.as_str()).collect();
            let keep = Amount::ToolUses(SHOWN_IMAGES);
            ContextManagement {
                edits: [ContextEdit::ClearResults { trigger: keep, keep, exclude_tools }],
            }
        })
    }

    /// Removes the images that the server clears anyway, once there are too many to send.
    ///
    /// This is the only edit of the history. It costs the model its earlier thinking, and the cache.
    fn fit_in_a_request(&mut self) {
        let count = self.images().count();
        let bytes: usize = self.images().map(|(_, base64)| base64.len()).sum();
        if count <= MAX_SENT_IMAGES && bytes <= MAX_SENT_IMAGE_BYTES {
            return;
        }
        let blocks = self.messages.iter_mut().flat_map(|message| match message {
            Message::User(blocks) => blocks.as_mut_slice(),
            Message::Assistant(_) => &mut [],
        });
        let parts = blocks.flat_map(|block| match block {
            UserBlock::ToolResult { content, .. } => content.as_mut_slice(),
            UserBlock::Text { .. } => &mut [],
        });
        let images = parts.filter(|part| matches!(part, ResultBlock::Image { .. }));
        images
            .take(count.saturating_sub(SHOWN_IMAGES))
            .for_each(|image| *image = ResultBlock::text(REMOVED_IMAGE));
    }

    /// Each image in Base64, with the index of its message.
    fn images(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        self.messages.iter().enumerate().flat_map(|(index, message)| {
            let blocks = if let Message::User(blocks) = message { blocks.as_slice() } else { &[] };
            blocks.iter().flat_map(images_in).map(move |base64| (index, base64))
        })
    }

    /// The indices of the user messages that end a cached prefix.
    ///
    /// Clearing an image invalidates the cache from that message on. So besides the end of the
    /// conversation, there is a breakpoint before the last image cleared and before the next one to go.
    fn cache_breakpoints(&self) -> Vec<usize> {
        let latest: Vec<_> =
            self.images().rev().take(SHOWN_IMAGES + 1).map(|(index, _)| index).collect();
        let user_message_before = |end: usize| {
            self.messages.iter().take(end).rposition(|message| matches!(message, Message::User(_)))
        };
        let ends = latest.into_iter().rev().take(2).chain([self.messages.len()]);
        ends.filter_map(user_message_before).collect()
    }
}

fn images_in(block: &UserBlock) -> impl DoubleEndedIterator<Item = &str> {
    let parts =
        if let UserBlock::ToolResult { content, .. } = block { content.as_slice() } else { &[] };
    parts.iter().filter_map(|part| match part {
        ResultBlock::Image { source: ImageSource::Base64 { data, .. } } => Some(data.as_str()),
        _ => None,
    })
}

fn text_block(text: &str) -> UserBlock {
    UserBlock::Text { text: text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(conversation: &mut Conversation, blocks: &[&str]) -> ModelTurn {
        let usage = r#"{"input_tokens":1,"output_tokens":1}"#;
        let content = blocks.join(",");
        let json = format!(r#"{{"content":[{content}],"stop_reason":"refusal","usage":{usage}}}"#);
        conversation
            .add_response(serde_json::from_str(&json).unwrap(), Notes::AsThinking, 0.0)
            .unwrap()
    }

    fn sent(conversation: &Conversation) -> String {
        serde_json::to_string(&conversation.request("model")).unwrap()
    }

    #[test]
    fn blocks_of_the_model_go_back_byte_for_byte() {
        let blocks = [
            r#"{"type":"thinking","thinking":"","signature":"abc"}"#,
            r#"{"type":"future","z":1.10,"a":123456789012345678901234567890}"#,
            r#"{"type":"text","text":" Why. ","citations":null}"#,
            r#"{"type":"tool_use","id":"1","name":"x","toolset_name":"future","input":{}}"#,
        ];
        let mut conversation = Conversation::new("rules", Vec::new(), &["task"]);
        let turn = receive(&mut conversation, &blocks);
        assert_eq!(turn.stop_reason.to_string(), "refusal");
        assert_eq!(turn.calls[0].reason, "Why.");
        conversation.add_outcomes([(&turn.calls[0], ToolOutcome::text(" "))]);
        let request = sent(&conversation);
        assert!(request.contains(&blocks.join(",")), "{request}");
        let result = r#""toolset_name":"future","is_error":false,"content":[{"type":"text","text":"(empty)"}]"#;
        assert!(request.contains(result), "{request}");
    }

    #[test]
    fn long_run_stays_within_the_limits_on_a_request_and_rarely_edits_its_history() {
        for (image_bytes, most_images) in [(4, MAX_SENT_IMAGES), (1 << 20, 16)] {
            let mut conversation = Conversation::new("rules", Vec::new(), &["task"]);
            let mut counts = Vec::new();
            for _ in 0..=most_images {
                let turn =
                    receive(&mut conversation, &[r#"{"type":"tool_use","id":"1","name":"zoom"}"#]);
                let image = ToolOutcome::Done(vec![ResultBlock::jpeg("A".repeat(image_bytes))]);
                conversation.add_outcomes([(&turn.calls[0], image)]);
                counts.push(conversation.images().count());
            }
            assert_eq!(counts, Vec::from_iter((1..=most_images).chain([SHOWN_IMAGES])));
        }
    }

    #[test]
    fn blank_text_and_trailing_thinking_are_not_sent_back() {
        let mut conversation = Conversation::new("rules", Vec::new(), &["task"]);
        let before = sent(&conversation);
        let blocks = [
            r#"{"type":"thinking","thinking":"","signature":"abc"}"#,
            r#"{"type":"redacted_thinking","data":"abc"}"#,
            r#"{"type":"text","text":"\n"}"#,
        ];
        receive(&mut conversation, &blocks);
        assert_eq!(sent(&conversation), before);
    }
}
