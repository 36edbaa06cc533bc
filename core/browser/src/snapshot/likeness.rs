//! How well a line of a page fits a description in plain words.

/// What people call each role.
const KINDS: [(&str, &str); 9] = [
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

const FILLERS: &str = "a an the of for to in on at with that and or is element";

/// Both texts are folded. A word of the line counts for more than a word for its role.
pub(super) fn score(query: &str, line: &str) -> usize {
    let words: Vec<_> =
        line.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let is_kind = |word: &str| {
        let mut kinds = KINDS.iter().filter(|(role, _)| words.contains(role));
        kinds.any(|(role, names)| {
            *role == word
                || names.split(' ').any(|it| it == word || !it.is_ascii() && word.contains(it))
        })
    };
    // Japanese has no spaces, so there each pair of characters counts.
    let pairs = |word: &str| {
        let letters: Vec<_> = word.chars().filter(|it| !it.is_ascii()).collect();
        letters.windows(2).filter(|pair| line.contains(&String::from_iter(*pair))).count()
    };
    let worth = |word: &str| match is_kind(word) {
        true => 1 + 2 * pairs(word),
        false if words.contains(&word) => 4,
        false if word.len() > 2 && line.contains(word) => 3,
        false => 2 * pairs(word),
    };
    let asked = query.split(|it: char| !it.is_alphanumeric() && it != '-');
    let sum: usize = asked
        .filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|it| it == *word))
        .map(worth)
        .sum();
    sum + if line.contains(query) { 5 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn description_finds_its_line() {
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
                lines.iter().max_by_key(|line| score(query, line)),
                lines.get(best),
                "{query}"
            );
        }
        assert_eq!(score("the teapot", "link all items"), 0);
    }
}
