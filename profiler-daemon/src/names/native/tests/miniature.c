// A library with tables of the shapes that Chrome has, and a few rows in each.

#define FUNCTION(name) __attribute__((aligned(16), noipa)) static void name(void) { use(#name); }
#define PLAIN(name) {name, 3, 0}
// A build that is optimized with a profile lays its builtins out in another order than its table.
#define ROW(index) {64 * ((index) * STRIDE % 20), 40, index}
#define FIVE_ROWS(first) ROW(first), ROW(first + 1), ROW(first + 2), ROW(first + 3), ROW(first + 4)

void use(const void *);

FUNCTION(load_miss) FUNCTION(compile_lazy) FUNCTION(folded) FUNCTION(json_parse)
FUNCTION(get_title) FUNCTION(set_title) FUNCTION(install_type)

__attribute__((aligned(16))) void recalculate(void) { use("Document::recalcStyle"); }
__attribute__((aligned(16))) void ambiguous(void) { use("MajorGC"); use("V8.ParseProgram"); }
const char other_labels[] = "LocalFrameView::layout\0RasterTask\0ParseHTML";
const unsigned operand_counts[192] = {
    [60] = 99, 6, 4, 3, 3, 2, 0, 3, 3, 1, 1, 2, 1, 99,
};

// Such a build also packs its cold functions, so the second of these is not aligned.
#define PACKED(name) ".hidden " #name "\n.globl " #name "\n.type " #name ", @function\n" #name \
    ":\npush %rbp\nmov %rsp, %rbp\npop %rbp\nret\n"
__asm__(".pushsection .text\n.balign 16\n" PACKED(cold) PACKED(after_cold) ".popsection");
void cold(void);

const struct { int index, type; const char *name; void (*code)(void); long sizes; } runtime[] = {
    {0},
    {0, 0, "CompileLazy", compile_lazy, 0}, {1, 0, "LoadIC_Miss", load_miss, 0},
    {2, 0, "One", folded, 0},               {3, 0, "Another", folded, 0},
    {4, 0, "Cold", cold, 0},
    {0},
};

const struct { const char *name; long kind; void (*code)(void); } builtins[] = {
    PLAIN("DeoptimizationEntry_Eager"), {"JsonParse", 0, json_parse}, PLAIN("B2"), PLAIN("B3"),
    PLAIN("B4"), PLAIN("B5"), PLAIN("B6"), PLAIN("B7"), PLAIN("B8"), PLAIN("B9"), PLAIN("B10"),
    PLAIN("B11"), PLAIN("B12"), PLAIN("ArrayPrototypePush"), PLAIN("WideHandler"),
    PLAIN("ExtraWideHandler"), PLAIN("LdarHandler"), PLAIN("AddHandler"),
    PLAIN("ShortStarHandler"), PLAIN("AddWideHandler"), {0},
};
const unsigned extents[][3] = {FIVE_ROWS(0), FIVE_ROWS(5), FIVE_ROWS(10), FIVE_ROWS(15)};
__asm__(".pushsection .text\n.balign 64\n.globl blob\n.type blob, @function\nblob:\n"
        ".rept 20\n.fill 40, 1, 0x90\n.fill 24, 1, 0xcc\n.endr\n.popsection");

static const struct { const char *name; void (*get)(void), (*set)(void); long flags; } attributes[] = {
    {"title", get_title, set_title, 0},
};
static const struct { long embedder; void (*install)(void); long flags; const char *name; } type = {
    1, install_type, 0, "Document"};
__attribute__((aligned(16))) void install(void) { use("Document"); use(attributes); }
const void *type_of_document = &type;

// In older versions, only the type's description leads to the installer.
FUNCTION(get_width)
static const struct { const char *name; void (*get)(void), (*set)(void); long flags; } old_attributes[] = {
    {"width", get_width, 0, 0},
};
__attribute__((aligned(16), noipa)) static void install_old(void) { use(old_attributes); use(0); }
__attribute__((aligned(16))) static void install_old_type(void) { install_old(); use(0); }
static const struct { long embedder; void (*install)(void); long flags; const char *name; } old_type = {
    1, install_old_type, 0, "Document"};
const void *old_type_of_document = &old_type;

// Each has two names: an alias, a constructor's variant, and a function with the same code.
int __internal_grow(int size) { return size + 11; }
int grow(int size) __attribute__((alias("__internal_grow")));
int _ZN3BoxC2Ev(int size) { return size + 12; }
int _ZN3BoxC1Ev(int size) __attribute__((alias("_ZN3BoxC2Ev")));
int _ZN5Queue6lengthEv(int size) { return size + 13; }
int _ZN3Box4sizeEv(int size) __attribute__((alias("_ZN5Queue6lengthEv")));
