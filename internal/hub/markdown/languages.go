package markdown

// A language has what is needed to tell its comments, strings and keywords.
// Lists are words between spaces, so that the table is constant data and costs
// nothing when usher starts. The usual libraries register their lexers then.
type language struct {
	names     string // in a code fence, and as a file's extension
	keywords  string
	anyCase   bool
	comment   string // to the end of the line
	open, end string // of a comment that may span lines
	quotes    string // around a string within a line
	long      string // around a string that may span lines
	raw       string // those of either kind within which a backslash is nothing special
	chars     bool   // ' encloses one character, and otherwise opens nothing
	keys      bool   // a word or a string before : or = is a key
}

const cKeywords = " break case char const continue default do double else enum extern false float for goto if inline int long return short signed sizeof static struct switch true typedef union unsigned void volatile while "

var languages = [...]language{
	{
		names: " go golang ", comment: "//", open: "/*", end: "*/", quotes: `"`, long: "`", raw: "`", chars: true,
		keywords: " break case chan const continue default defer else fallthrough false for func go goto if import interface iota map nil package range return select struct switch true type var ",
	},
	{
		names: " js javascript jsx mjs cjs ts typescript tsx ", comment: "//", open: "/*", end: "*/", quotes: `"'`, long: "`",
		keywords: " as async await break case catch class const continue default delete do else enum export extends false finally for from function if implements import in instanceof interface let new null of private readonly return static super switch this throw true try type typeof undefined var void while yield ",
	},
	{
		names: " py python python3 pyi ", comment: "#", quotes: `"'`, long: `""" '''`,
		keywords: " False None True and as assert async await break class continue def del elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield ",
	},
	{
		names: " rs rust ", comment: "//", open: "/*", end: "*/", long: `"`, chars: true,
		keywords: " Self as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod move mut pub ref return self static struct super trait true type unsafe use where while ",
	},
	{
		names: " c h cc cpp c++ cxx hpp m objc ", comment: "//", open: "/*", end: "*/", quotes: `"`, chars: true,
		keywords: cKeywords + "NULL auto bool catch class constexpr define delete endif ifdef ifndef include namespace new nullptr private protected public template this throw try typename using virtual ",
	},
	{
		names: " java kt kts kotlin scala cs csharp swift dart ", comment: "//", open: "/*", end: "*/", quotes: `"'`, long: `"""`,
		keywords: cKeywords + "abstract async await bool boolean catch class def extends final finally fun func guard implements import in interface let namespace new nil null object override package private protected public super this throw throws try using val var when ",
	},
	{
		names: " rb ruby ", comment: "#", quotes: `"'`,
		keywords: " and begin break case class def do else elsif end ensure false for if in module next nil not or raise require rescue return self super then true unless until when while yield ",
	},
	{
		names: " php ", comment: "//", open: "/*", end: "*/", quotes: `"'`,
		keywords: " as break case catch class const continue echo else elseif extends false fn for foreach function if implements namespace new null private protected public return static switch throw true try use while ",
	},
	{
		names: " sh bash zsh shell console make makefile mk ", comment: "#", quotes: `"'`, raw: "'",
		keywords: " case cd do done echo elif else esac exec exit export fi for function if in local return set source then trap unset until while ",
	},
	{names: " dockerfile docker ", comment: "#", quotes: `"'`, keywords: " ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL RUN USER VOLUME WORKDIR "},
	{
		names: " sql postgresql sqlite ", anyCase: true, comment: "--", open: "/*", end: "*/", quotes: "'", raw: "'",
		keywords: " add all alter and as asc begin between by case column commit create default delete desc distinct drop else end exists false from group having in index inner insert into is join key left like limit not null on or order primary references returning select set table then true union unique update values when where with ",
	},
	{names: " json jsonc json5 jsonl ", comment: "//", open: "/*", end: "*/", quotes: `"`, keys: true, keywords: " false null true "},
	{names: " yaml yml toml ini env tf hcl ", comment: "#", quotes: `"'`, long: `"""`, raw: "'", keys: true, keywords: " false null true "},
	{names: " css scss less ", open: "/*", end: "*/", quotes: `"'`, keys: true, keywords: " important import media "},
	{names: " html xml svg vue ", open: "<!--", end: "-->", quotes: `"`, raw: `"`, keys: true},
}
