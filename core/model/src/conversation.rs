//! The messages exchanged with a model. They are kept in memory only.

use serde_json::value::RawValue;

use crate::call::{ToolCall, ToolOutcome};
use crate::messages::{
    AssistantBlock, BlockBinding, CacheControl, Cacheable, MessagesRequest, MessagesResponse,
    RequestMessage, ResultBlock, StopReason, Thinking, ToolDefinition, UserBlock,
};

const MAX_TOKENS: u32 = 8192;

/// Older screenshots are replaced by `REMOVED_IMAGE`, because each one is paid for in every request.
const MAX_IMAGES: usize = 3;
const REMOVED_IMAGE: &str = "[An earlier screenshot, which has been removed.]";

/// This type has no `Debug`, so that page content cannot end up in a log.
pub struct Conversation {
    system: UserBlock,
    tools: Vec<ToolDefinition>,
    messages: Vec<Message>,
    /// The index of the message from which an image was last removed.
    last_pruned: Option<usize>,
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
    pub cost_usd: f64,
}

impl Conversation {
    pub(crate) fn new(system: &str, tools: Vec<ToolDefinition>, texts: &[&str]) -> Self {
        let opening = Message::User(texts.iter().copied().map(text_block).collect());
        Self { system: text_block(system), tools, messages: vec![opening], last_pruned: None }
    }

    /// Adds the outcome of each call of the last turn.
    pub fn add_outcomes<'a>(
        &mut self,
        outcomes: impl IntoIterator<Item = (&'a ToolCall, ToolOutcome)>,
    ) {
        let results = outcomes.into_iter().map(|(call, outcome)| call.result(outcome));
        self.messages.push(Message::User(results.collect()));
        self.prune_images();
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
            // Removing an image invalidates the signatures of the thinking blocks after it.
            thinking: Thinking::Adaptive { block_binding: BlockBinding::DropBlock },
            tools: &self.tools,
            messages: self.messages.iter().enumerate().map(message).collect(),
        }
    }

    /// Adds the model's reply, and returns what it asks for.
    pub(crate) fn add_response(
        &mut self,
        response: MessagesResponse,
        cost_usd: f64,
    ) -> serde_json::Result<ModelTurn> {
        let parse = |raw: Box<RawValue>| Ok((serde_json::from_str(raw.get())?, raw));
        let mut blocks: Vec<(AssistantBlock, _)> =
            response.content.into_iter().map(parse).collect::<serde_json::Result<_>>()?;
        // The API may send blank text, or thinking at the end of a truncated reply, but refuses to get either back.
        blocks.retain(
            |(block, _)| !matches!(block, AssistantBlock::Text { text } if text.trim().is_empty()),
        );
        while blocks.pop_if(|(block, _)| matches!(block, AssistantBlock::Thinking)).is_some() {}
        let (blocks, raw_blocks): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        if !raw_blocks.is_empty() {
            self.messages.push(Message::Assistant(raw_blocks));
        }
        let mut texts = Vec::new();
        let mut calls = Vec::new();
        for block in blocks {
            match block {
                AssistantBlock::Text { text } => texts.push(text.trim().to_owned()),
                AssistantBlock::ToolUse { id, name, toolset_name: toolset, input } => {
                    let reason = std::mem::take(&mut texts).join("\n");
                    calls.push(ToolCall { id, name, toolset, input, reason });
                }
                AssistantBlock::Thinking | AssistantBlock::Unknown => {}
            }
        }
        Ok(ModelTurn { text: texts.join("\n"), calls, stop_reason: response.stop_reason, cost_usd })
    }

    fn prune_images(&mut self) {
        let mut images = Vec::new();
        for (index, message) in self.messages.iter_mut().enumerate() {
            let Message::User(blocks) = message else { continue };
            for block in blocks {
                let UserBlock::ToolResult { content, .. } = block else { continue };
                images.extend(
                    content.iter_mut().filter(|part| is_image(part)).map(|part| (index, part)),
                );
            }
        }
        images.truncate(images.len().saturating_sub(MAX_IMAGES));
        self.last_pruned = images.first().map(|(index, _)| *index).or(self.last_pruned);
        for (_, image) in images {
            *image = ResultBlock::text(REMOVED_IMAGE);
        }
    }

    /// The indices of the user messages that end a cached prefix.
    ///
    /// Removing an image invalidates the cache from that message on. So besides the end of the
    /// conversation, there is a breakpoint before the last image removed and before the next one to go.
    fn cache_breakpoints(&self) -> Vec<usize> {
        let next_pruned = self.messages.iter().position(Message::has_image);
        let user_message_before = |end: usize| {
            self.messages.iter().take(end).rposition(|message| matches!(message, Message::User(_)))
        };
        let ends = [self.last_pruned, next_pruned, Some(self.messages.len())];
        ends.into_iter().flatten().filter_map(user_message_before).collect()
    }
}

impl Message {
    fn has_image(&self) -> bool {
        let has_image = |block: &UserBlock| matches!(block, UserBlock::ToolResult { content, .. } if content.iter().any(is_image));
        matches!(self, Self::User(blocks) if blocks.iter().any(has_image))
    }
}

fn is_image(block: &ResultBlock) -> bool {
    matches!(block, ResultBlock::Image { .. })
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
        conversation.add_response(serde_json::from_str(&json).unwrap(), 0.0).unwrap()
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
