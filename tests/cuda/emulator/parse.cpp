#include <algorithm>
#include <cctype>
#include <set>

#include "program.h"

namespace emulator {
namespace {

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_$%.:-").find(letter) != std::string_view::npos;
}

/// Words, and each other character by itself.
std::vector<std::string_view> tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = at;
    while (end < text.size() && is_word_letter(text[end])) ++end;
    if (text.substr(at).starts_with("//")) {
      at = text.find('\n', at);
      continue;
    }
    end = std::max(end, at + 1);
    if (std::isspace(static_cast<unsigned char>(text[at])) == 0) tokens.push_back(text.substr(at, end - at));
    at = end;
  }
  return tokens;
}

uint64_t number_in(std::string_view word) {
  const bool is_float = word.starts_with("0f") || word.starts_with("0F") || word.starts_with("0d");
  return std::stoull(std::string(word.substr(is_float ? 2 : 0)), nullptr, is_float ? 16 : 0);
}

class Parser {
 public:
  explicit Parser(std::string_view ptx) : tokens_(tokenize(ptx)) {}

  Program read(const KeepTable& keep) {
    Program program;
    while (next_ < tokens_.size()) {
      const std::string_view word = take();
      if (word == ".target") program.target = take();
      if (word == ".shared") outer_shared_.push_back(read_variable());
      if (word == ".global") read_table(keep);
      if (word == ".func") throw Fault("a function is not inlined");
      if (word == ".entry") read_kernel(program.kernels[std::string(peek())]);
    }
    return program;
  }

 private:
  struct Variable {
    std::string_view name;
    std::size_t alignment = 1;
    /// 0 for dynamic shared memory.
    std::size_t bytes = 0;
  };

  std::string_view peek() const { return tokens_.at(next_); }
  std::string_view take() { return tokens_.at(next_++); }
  bool take_if(std::string_view token) { return peek() == token && (++next_, true); }
  void skip_past(std::string_view token) {
    while (take() != token) continue;
  }

  /// .align 8 .b8 name[16], or .align 4 .u32 name
  Variable read_variable() {
    Variable variable;
    if (take_if(".align")) variable.alignment = number_in(take());
    const std::string_view type = take();
    variable.name = take();
    if (type != ".b8" && peek() == "[") throw Fault("an array is not of bytes");
    if (type != ".b8") return {variable.name, variable.alignment, number_in(type.substr(2)) / 8};
    if (take_if("[") && peek() != "]") variable.bytes = number_in(take());
    skip_past("]");
    return variable;
  }

  /// The library's sine has one. Other global variables are never used.
  void read_table(const KeepTable& keep) {
    const std::string_view name = read_variable().name;
    if (!take_if("=")) return;
    std::vector<std::byte> bytes;
    while (take() != "}") bytes.push_back(static_cast<std::byte>(number_in(take())));
    tables_[name] = keep(bytes);
  }

  void place(const Variable& variable, std::size_t& used) {
    used = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
    slots_[variable.name] = constant(used);
    used += variable.bytes;
  }

  int constant(uint64_t value) {
    const auto [entry, is_new] = kernel_->constants.emplace(value, kernel_->slots);
    if (is_new) ++kernel_->slots;
    return entry->second;
  }

  int slot_of(std::string_view word) {
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0 || word[0] == '-') return constant(number_in(word));
    if (tables_.contains(word)) return constant(tables_[word]);
    const auto outer = std::find_if(outer_shared_.begin(), outer_shared_.end(), [&](auto v) { return v.name == word; });
    if (!slots_.contains(word) && outer != outer_shared_.end()) place(*outer, kernel_->shared_bytes);
    if (!slots_.contains(word) && word.find('.') != std::string_view::npos)
      throw Fault(std::string(word) + " is unknown");
    const auto [entry, is_new] = slots_.emplace(word, kernel_->slots);
    if (is_new) ++kernel_->slots;
    return entry->second;
  }

  void read_kernel(Kernel& kernel) {
    kernel_ = &kernel;
    kernel.name = take();
    slots_ = {{"%tid.x", Kernel::thread_index}, {"%ctaid.x", Kernel::block_index}};
    skip_past(".param");
    place(read_variable(), kernel.argument_bytes);
    while (!take_if("{")) {
      if (take() == ".maxntid") kernel.most_threads = number_in(take());
    }

    std::map<std::string_view, int> labels;
    std::vector<std::pair<std::size_t, std::string_view>> branches;
    for (int depth = 1; depth > 0;) {
      const std::string_view word = peek();
      if (word == "{" || word == "}") {
        depth += take() == "{" ? 1 : -1;
      } else if (word.ends_with(':')) {
        labels[take().substr(0, word.size() - 1)] = static_cast<int>(kernel.instructions.size());
      } else if (word.starts_with('.') || word == ";") {
        if (take_if(".shared")) place(read_variable(), kernel.shared_bytes);
        if (take_if(".local")) place(read_variable(), kernel.local_bytes);
        if (take_if(".reg") && take_if(".pred")) predicates_.insert(peek());
        skip_past(";");
      } else if (kernel.instructions.emplace_back(read_instruction()).flow == Flow::branch) {
        branches.emplace_back(kernel.instructions.size() - 1, tokens_[next_ - 2]);
      }
    }
    for (const auto& [index, label] : branches) kernel.instructions[index].target = labels.at(label);
  }

  Instruction read_instruction() {
    Instruction instruction;
    if (take_if("@")) {
      instruction.is_guard_negated = take_if("!");
      instruction.guard = slot_of(take());
    }
    const std::size_t first = next_;
    for (std::string_view rest = take(); !rest.empty();) {
      instruction.parts.emplace_back(rest.substr(0, rest.find('.')));
      rest.remove_prefix(std::min(instruction.parts.back().size() + 1, rest.size()));
    }
    const bool starts_with_list = peek() == "{";
    for (bool is_first = true; !take_if(";");) {
      const std::string_view token = take();
      const int count = static_cast<int>(instruction.operands.size());
      if (token == "}" && starts_with_list && is_first) instruction.first_width = count;
      if (token == "}") is_first = false;
      if (token == "[") instruction.offsets.push_back(0);
      if (token == "+") instruction.offsets.back() = static_cast<int64_t>(number_in(take()));
      if (token == "!" || (token == "|" && instruction.name() != "shfl"))
        throw Fault("an operand of " + instruction.name() + " has an unknown form");
      if (is_word_letter(token[0])) instruction.operands.push_back(slot_of(token));
    }
    instruction.ends_in_a_predicate = predicates_.contains(tokens_[next_ - 2]);
    for (std::size_t i = first; i < next_; ++i) (instruction.text += tokens_[i]) += ' ';
    decode(instruction);
    return instruction;
  }

  static void decode(Instruction& instruction) {
    const std::string& name = instruction.name();
    if (name == "bra" || name == "ret" || (name == "bar" && instruction.type() == "sync")) {
      instruction.flow = name == "bra" ? Flow::branch : name == "ret" ? Flow::exit : Flow::barrier;
    } else if (!decode_access(instruction) && !decode_tensor_core(instruction) && !decode_conversion(instruction) &&
               !decode_arithmetic(instruction)) {
      throw Fault("the emulator does not know " + instruction.text);
    }
  }

  std::vector<std::string_view> tokens_;
  std::size_t next_ = 0;
  std::vector<Variable> outer_shared_;
  std::map<std::string_view, uint64_t> tables_;
  /// Those that inline assembly declares by name.
  std::set<std::string_view> predicates_;
  Kernel* kernel_ = nullptr;
  std::map<std::string_view, int> slots_;
};

}  // namespace

bool Instruction::has(std::string_view part) const {
  return std::find(parts.begin(), parts.end(), part) != parts.end();
}

Program parse(std::string_view ptx, const KeepTable& keep) { return Parser(ptx).read(keep); }

}  // namespace emulator
