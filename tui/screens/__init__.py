"""Whole screens. All but the main one are imported when first opened."""
