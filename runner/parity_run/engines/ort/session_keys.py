"""ONNX Runtime's session configuration keys. It ignores an unknown key, so a misspelling has no effect."""

from __future__ import annotations

import re

MAX_EDIT_DISTANCE = 2

# The keys of all versions up to 1.32, removed ones included, by namespace. They come from the history of
# onnxruntime_session_options_config_keys.h, the providers' sources and the strings of the 1.32 library.
_NAMES = {
    "ep": """
        context_embed_mode context_enable context_file_path context_model_external_initializers_file_name
        context_node_name_prefix context_source_model_path enable_weightless
        enable_weightless_ep_context_nodes enable_weightless_mode share_ep_contexts stop_share_ep_contexts
    """,
    "ep.cpu": "qmoe_deferred_scale",
    "ep.cuda": """
        cudnn_conv1d_pad_to_nc1d cudnn_conv_algo cudnn_conv_algo_search cudnn_conv_use_max_workspace
        do_copy_in_default_stream enable_cuda_graph enable_cudnn enable_gemm_auto_tune
        fpa_intb_dequant_gemm_min_m fpa_intb_gemm fpa_intb_gemv_paired_k fpa_intb_gemv_wave_aware
        fpa_intb_profile_m fuse_conv_bias gemm_tactic_cache_dir gemm_tactic_cache_mode
        gemm_tactic_cache_prefix gemm_tactic_cache_to_model gemm_tactic_cache_tuning_results_prefix
        gpu_external_alloc gpu_external_empty_cache gpu_external_free gqa_workspace_max_total_sequence_length
        has_user_compute_stream matmul_nbits_m_chunk_size min_num_runs_before_cuda_graph_capture
        moe_packed_gpu_experts prefer_nhwc_layout qmoe_int_dequant_max_scratch_bytes qmoe_row_tile_size
        sdpa_kernel use_arena use_ep_level_unified_stream use_tf32 user_compute_stream
    """,
    "ep.cuda.runtime_fusion": "causal_conv_with_state unit_swish",
    "ep.dml": """
        disable_graph_fusion disable_memory_arena enable_cpu_sync_spinning enable_graph_capture
        enable_graph_serialization
    """,
    "ep.dynamic": "qnn_htp_performance_mode workload_type",
    "ep.nnapi": "partitioning_stop_ops",
    "mlas": """
        disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 nchwc_depthwise_sliding
        nchwc_pointwise_conv_max_input_channel_batch use_lut_gemm
    """,
    "mlas.kleidiai": "conv_igemm_max_work",
    "mlas.qnbit": "force_fp32",
    "optimization": """
        constant_folding_max_output_size_in_bytes disable_specified_optimizers enable_cast_chain_elimination
        enable_gelu_approximation enable_memory_optimizer enable_memory_probe_recompute_config
        enable_memory_probe_recompute_level memory_optimizer_config minimal_build_optimizations
        save_runtime_optimizations
    """,
    "session": """
        allow_released_opsets_only collect_node_memory_stats_to_file compile_only debug_layout_transformation
        disable_aot_function_inlining disable_cpu_ep_fallback disable_double_qdq_remover disable_model_compile
        disable_prepacking disable_qdq_constant_folding disable_quant_qdq dynamic_block_base
        enable_cpu_mem_arena enable_dq_matmulnbits_fusion enable_mem_pattern enable_moe_expert_counting
        enable_moe_expert_statistics enable_profiling enable_quant_qdq enable_quant_qdq_cleanup
        enable_saved_runtime_optimizations execution_mode fail_on_suboptimal_compiled_model
        fixed_point_requant_on_arm64 force_spinning_stop function_expansion_byte_limit
        function_expansion_node_limit gqa_value_layout graph_optimization_level graph_optimizations_loop_level
        inter_op_num_threads intra_op_num_threads intra_op_thread_affinities kernel_dispatch_policy
        layer_assignment_settings load_model_format log_id log_severity_level log_verbosity_level
        max_shape_override model_external_initializers_file_folder_path moe_expert_counter_alpha
        moe_expert_counter_beta moe_expert_counter_state_file name_based_layer_assignment
        node_partition_config_file optimized_model_external_initializers_file_name
        optimized_model_external_initializers_min_size_in_bytes optimized_model_filepath
        qdq_matmulnbits_accuracy_level qdq_matmulnbits_block_size qdqisint8allowed
        record_ep_graph_assignment_info resource_cuda_partitioning_settings
        save_external_prepacked_constant_initializers save_model_format save_prepacked_constant_initializers
        set_denormal_as_zero strict_shape_type_inference strict_workspace_verification
        use_deterministic_compute use_device_allocator_for_initializers use_env_allocators
        use_external_initializer_file_buffers_directly use_memory_mapped_ort_model
        use_ort_model_bytes_directly use_ort_model_bytes_for_initializers use_per_session_threads
        workload_type x64quantprecision
    """,
    "session.external_data_loader": "chunk_bytes min_size_bytes pinned_memory_bytes threads",
    "session.inter_op": "allow_spinning spin_backoff_max spin_duration_us",
    "session.intra_op": "allow_spinning spin_backoff_max spin_duration_us",
    "session.moe.offload": """
        allow_file_backing async_max_tokens budget_group cpu_execution cpu_threads derived_cache_dir
        device_expert_bytes device_working_bytes gpu_budget_bytes gpu_device_mem_limit host_expert_bytes
        host_working_bytes min_expert_weight mode node_overrides pinned_bytes placement popularity_file
        prefill_wave_experts reserve_device_bytes skip_tail_cold_only skip_zero_cold_doorbell source_root
        tail_substitution_min_rank tail_substitution_threshold
    """,
    "session.prepack": "enable_parallel",
}
KNOWN_KEYS = frozenset(f"{namespace}.{name}" for namespace, names in _NAMES.items() for name in names.split())


def find_intended_key(key: str) -> str | None:
    """Return the known key of which `key` is a near miss, or None if `key` is known or far from all."""
    if key in KNOWN_KEYS:
        return None
    # Each provider defines its own keys under `ep.<provider>.`, and may reuse another provider's names.
    provider = re.match(r"ep\.\w+\.", key)
    candidates = sorted(known for known in KNOWN_KEYS if not provider or known.startswith(provider[0]))
    distances = {known: _compute_edit_distance(_normalize(key), _normalize(known)) for known in candidates}
    nearest = min(candidates, key=distances.__getitem__, default=None)
    if nearest and distances[nearest] <= MAX_EDIT_DISTANCE:
        return nearest
    return next((known for known in candidates if _is_variant(key, known)), None)


def _normalize(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _is_variant(key: str, known: str) -> bool:
    """Return True if `key` is `known` with its last word shortened, or in another of the namespaces."""
    if known.startswith(key) and key[-1].isalnum():
        return known[len(key) :].isalnum()
    namespace, _, name = key.partition(".")
    return namespace in _NAMES and name == known.partition(".")[2]


def _compute_edit_distance(first: str, second: str) -> int:
    """Return the Levenshtein distance, or a lower bound where that exceeds MAX_EDIT_DISTANCE."""
    if (length_difference := abs(len(first) - len(second))) > MAX_EDIT_DISTANCE:
        return length_difference
    row = list(range(len(second) + 1))
    for character in first:
        previous, row = row, [row[0] + 1]
        for index, other in enumerate(second):
            row.append(min(row[index] + 1, previous[index + 1] + 1, previous[index] + (character != other)))
        if min(row) > MAX_EDIT_DISTANCE:
            return min(row)
    return row[-1]
