#include <algorithm>
#include <array>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "image/codecs/codecs.h"
#include "image/codecs/jpeg_coefficients.h"
#include "image/codecs/orientation.h"
#include "image/size.h"

// This needs libjpeg's main header first.
#include <jerror.h>

namespace anysize::image {
namespace {

/// Each scan is a pass over the whole picture, however few bytes it has. Encoders write about ten.
constexpr int most_scans = 100;
constexpr int exif_marker = JPEG_APP0 + 1;

class JpegDecoder : public Decoder {
 public:
  explicit JpegDecoder(ByteSource file) : file_(std::move(file)) {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = weigh_warning;
    monitor_.progress_monitor = watch_scans;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&state_); }

  /// With no `limits`, the picture is to be held whole.
  void read_header(const StreamLimits* limits) {
    call([&] {
      jpeg_create_decompress(&state_);
      state_.progress = &monitor_;
      state_.src = &source_;
      jpeg_save_markers(&state_, exif_marker, 0xffff);
      jpeg_read_header(&state_, TRUE);
      has_several_scans_ = jpeg_has_multiple_scans(&state_) != 0;
      // With one Huffman-coded scan, libjpeg itself warns of missing pixels, so the end marker may be absent.
      needs_end_marker_ = has_several_scans_ || state_.arith_code != 0;
    });
    const Size size{state_.image_height, state_.image_width};
    if (limits == nullptr) check_limits_or_advise(size, "is a JPEG picture of");
    // The first scan alone spends a bit on each block, and a subsampled block covers at most 32x32 pixels.
    // Arithmetic coding can spend less, but only on a blank picture, which is believed up to 16 million pixels.
    if (std::cmp_greater(size.height * size.width / (32 * 32 * 8), file_.size + (state_.arith_code != 0 ? 2048 : 0))) {
      fail_as_hollow("JPEG", file_.size, size);
    }
    call([&] { jpeg_calc_output_dimensions(&state_); });
    const int64_t channels = is_cmyk() ? 3 : state_.output_components;
    if (channels != 1 && channels != 3) fail<Error>("is a JPEG picture with {} channels", channels);
    stored_ = {DType::uint8, {size.height, size.width, channels}, orientation()};
    if (limits != nullptr && has_several_scans_ && JpegCoefficients::bytes_for(state_) > limits->memory / 2)
      keep_coefficients_in(limits->scratch);
  }

  void decode(const SlicedArray& to, const Progress& progress) override {
    // Several scans are all read before the first row comes.
    const double scans_share = has_several_scans_ ? 0.8 : 0;
    show_scans_ = [&] { progress(scans_share * static_cast<double>(position_) / static_cast<double>(file_.size)); };
    call([&] { jpeg_start_decompress(&state_); });
    show_scans_ = nullptr;
    std::vector<JSAMPLE> inks(is_cmyk() ? 4 * state_.output_width : 0);
    const auto decode_row = [&](void* row) {
      JSAMPLE* decoded = is_cmyk() ? inks.data() : static_cast<JSAMPLE*>(row);
      call([&] { jpeg_read_scanlines(&state_, &decoded, 1); });
      if (is_cmyk()) inks_to_rgb(decoded, static_cast<JSAMPLE*>(row), state_.output_width);
    };
    decode_rows(to, decode_row, [&](double done) { progress(scans_share + (1 - scans_share) * done); });
  }

 private:
  static JpegDecoder& of(j_common_ptr state) { return *static_cast<JpegDecoder*>(state->client_data); }

  [[noreturn]] static void give_up(j_common_ptr state) { std::longjmp(of(state).escape_, 1); }

  /// An exception must not pass through libjpeg, so it goes round by the long jump.
  template <class Work>
  static void called_back(j_common_ptr state, const Work& work) {
    try {
      return work(of(state));
    } catch (...) {
      of(state).thrown_ = std::current_exception();
    }
    give_up(state);
  }

  /// At the end of the file it makes up an end marker, as libjpeg's own sources do.
  static boolean refill(j_decompress_ptr state) {
    JpegDecoder& self = of(reinterpret_cast<j_common_ptr>(state));
    std::size_t count = std::min(self.buffer_.size(), self.file_.size - std::min(self.position_, self.file_.size));
    if (count == 0 || !self.file_.read(self.position_, std::as_writable_bytes(std::span(self.buffer_).first(count)))) {
      WARNMS(state, JWRN_JPEG_EOF);
      self.buffer_[0] = 0xff;
      self.buffer_[1] = JPEG_EOI;
      count = 2;
    }
    self.position_ += count;
    self.source_.next_input_byte = self.buffer_.data();
    self.source_.bytes_in_buffer = count;
    return TRUE;
  }

  static void skip(j_decompress_ptr state, long count) {
    const std::size_t wanted = std::max(count, 0L);
    const std::size_t buffered = std::min(wanted, state->src->bytes_in_buffer);
    state->src->next_input_byte += buffered;
    state->src->bytes_in_buffer -= buffered;
    of(reinterpret_cast<j_common_ptr>(state)).position_ += wanted - buffered;
  }

  /// libjpeg only warns of lost pixels, and paints them grey. Its other warnings are of quirks that cameras have.
  static void weigh_warning(j_common_ptr state, int level) {
    if (level >= 0) return;
    switch (state->err->msg_code) {
      case JWRN_JPEG_EOF:
        of(state).ran_out_ = true;
        if (of(state).needs_end_marker_) give_up(state);
        break;
      case JWRN_ARITH_BAD_CODE:
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_MUST_RESYNC: give_up(state);
      default: break;
    }
  }

  static void watch_scans(j_common_ptr state) {
    if (of(state).state_.input_scan_number > most_scans) give_up(state);
    if (of(state).show_scans_) called_back(state, [](JpegDecoder& self) { self.show_scans_(); });
  }

  void keep_coefficients_in(const std::optional<std::string>& folder) {
    not_about_the_file([&] { coefficients_.emplace(folder, JpegCoefficients::bytes_for(state_)); });
    state_.mem->request_virt_barray = [](j_common_ptr state, int /*pool*/, boolean /*zeroed*/, JDIMENSION width,
                                         JDIMENSION height, JDIMENSION /*most_rows*/) {
      jvirt_barray_ptr array = nullptr;
      called_back(state, [&](JpegDecoder& self) { array = self.coefficients_->add_array(width, height); });
      return array;
    };
    state_.mem->access_virt_barray = [](j_common_ptr state, jvirt_barray_ptr array, JDIMENSION first, JDIMENSION count,
                                        boolean writes) {
      JBLOCKARRAY rows = nullptr;
      called_back(state, [&](JpegDecoder& self) {
        not_about_the_file([&] { rows = self.coefficients_->rows(array, first, count, writes != 0); });
      });
      return rows;
    };
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (completes(escape_, calls)) return;
    if (thrown_) std::rethrow_exception(thrown_);
    if (ran_out_) fail_as_cut_short("JPEG");
    if (state_.input_scan_number > most_scans) fail<Error>("is a JPEG picture with over {} scans", most_scans);
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), cause.data());
    fail<Error>("is a JPEG picture that cannot be decoded: {}", cause.data());
  }

  bool is_cmyk() const { return state_.out_color_space == JCS_CMYK; }

  /// Files store inks inverted, as Photoshop does, so each is already the light that it lets through.
  static void inks_to_rgb(const JSAMPLE* inks, JSAMPLE* rgb, int64_t pixels) {
    for (int64_t x = 0; x < pixels; ++x, inks += 4) {
      for (int c = 0; c < 3; ++c) *rgb++ = static_cast<JSAMPLE>((inks[c] * inks[3] + 127) / 255);
    }
  }

  int orientation() const {
    for (auto* marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes content = std::as_bytes(std::span(marker->data, marker->data_length));
      if (text_of(content).starts_with(exif_label)) return exif_orientation(content.subspan(exif_label.size()));
    }
    return 1;
  }

  ByteSource file_;
  std::size_t position_ = 0;
  std::vector<JOCTET> buffer_ = std::vector<JOCTET>(64 << 10);
  jpeg_source_mgr source_{.init_source = [](j_decompress_ptr) {},
                          .fill_input_buffer = refill,
                          .skip_input_data = skip,
                          .resync_to_restart = jpeg_resync_to_restart,
                          .term_source = [](j_decompress_ptr) {}};
  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr monitor_{};
  std::function<void()> show_scans_;
  std::optional<JpegCoefficients> coefficients_;
  std::jmp_buf escape_{};
  std::exception_ptr thrown_;
  bool has_several_scans_ = false;
  bool needs_end_marker_ = true;
  bool ran_out_ = false;
};

}  // namespace

Tensor decode_jpeg(Bytes file) {
  JpegDecoder decoder(source_of(file));
  decoder.read_header(nullptr);
  return decoder.decode_whole();
}

std::unique_ptr<Decoder> open_jpeg(ByteSource file, const StreamLimits& limits) {
  auto decoder = std::make_unique<JpegDecoder>(std::move(file));
  decoder->read_header(&limits);
  return decoder;
}

}  // namespace anysize::image
