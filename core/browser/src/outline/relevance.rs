//! Scores how well a line of a page matches a description in plain words.

/// The words that people use for each role.
const ROLE_SYNONYMS: [(&str, &str); 9] = [
    ("textbox", "field box bar input area 欄 入力"),
    ("searchbox", "search field box bar input 欄 検索"),
    ("spinbutton", "number field box input 欄"),
    ("combobox", "dropdown drop-down select list menu field bar 選択"),
    ("checkbox", "tick check box toggle チェック"),
    ("button", "btn icon ボタン"),
    ("link", "リンク"),
    ("image", "picture photo logo icon img 画像"),
    ("heading", "title header 見出し"),
];

const STOP_WORDS: &str = "a an the of for to in on at with that and or is element";

/// Both texts must be normalized. A word on the line scores more than a synonym of its role.
pub(crate) fn relevance(query: &str, line: &str) -> usize {
    let words = line.split(|character: char| !character.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let names_role = |word: &str| {
        let is_meant =
            |synonym: &str| synonym == word || !synonym.is_ascii() && word.contains(synonym);
        let mut roles = ROLE_SYNONYMS.iter().filter(|(role, _)| words.contains(role));
        roles.any(|(role, synonyms)| *role == word || synonyms.split(' ').any(is_meant))
    };
    // Japanese has no spaces between words, so it is matched by pairs of characters.
    let shared_bigrams = |word: &str| {
        let letters: Vec<_> = word.chars().filter(|letter| !letter.is_ascii()).collect();
        letters.windows(2).filter(|pair| line.contains(&String::from_iter(*pair))).count()
    };
    let score = |word: &str| match names_role(word) {
        true => 1 + 2 * shared_bigrams(word),
        false if words.contains(&word) => 4,
        false if word.len() > 2 && line.contains(word) => 3,
        false => 2 * shared_bigrams(word),
    };
    let terms = query.split(|character: char| !character.is_alphanumeric() && character != '-');
    let is_stop_word = |term: &str| STOP_WORDS.split(' ').any(|stop_word| stop_word == term);
    let total: usize =
        terms.filter(|term| !term.is_empty() && !is_stop_word(term)).map(score).sum();
    total + if line.contains(query) { 5 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn described_line_scores_highest() {
        let lines = [
            "link all items",
            "searchbox find",
            "button add to cart",
            "button 注文を確定する",
            "textbox name",
        ];
        for (query, best) in
            [("the search bar", 1), ("add to cart button", 2), ("注文ボタン", 3), ("name field", 4)]
        {
            assert_eq!(
                lines.iter().max_by_key(|line| relevance(query, line)),
                lines.get(best),
                "{query}"
            );
        }
        assert_eq!(relevance("the teapot", "link all items"), 0);
    }
}
